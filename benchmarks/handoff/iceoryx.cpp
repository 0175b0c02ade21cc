// The same hand-off through iceoryx, polling, as its own `iceperf` does. It needs iox-roudi
// running.

#include <cstring>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <memory>

#include "harness.hpp"

int main(int argc, char** argv) {
  using namespace handoff;
  const Settings settings(argc, argv);
  iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                           iox::log::LogLevelOutput::kHideLogLevel);
  const iox::capro::ServiceDescription topic{"handoff", "0", "0"};

  const auto make_writer = [&] {
    iox::runtime::PoshRuntime::initRuntime("handoff-writer");
    auto publisher = std::make_unique<iox::popo::UntypedPublisher>(topic);
    while (!publisher->hasSubscribers()) usleep(1000);
    return [&, publisher = std::move(publisher)](std::int64_t start) {
      void* payload = publisher->loan(static_cast<std::uint32_t>(settings.bytes)).value();
      std::memcpy(payload, &start, sizeof start);
      publisher->publish(payload);
    };
  };
  const auto make_reader = [&] {
    iox::runtime::PoshRuntime::initRuntime("handoff-reader");
    iox::popo::SubscriberOptions options;
    options.queueCapacity = 4;
    return [subscriber = std::make_unique<iox::popo::UntypedSubscriber>(topic, options)] {
      while (true) {
        const auto taken = subscriber->take();
        if (taken.has_error()) continue;
        std::int64_t start = 0;
        std::memcpy(&start, taken.value(), sizeof start);
        const std::int64_t took = now_ns() - start;
        subscriber->release(taken.value());
        return took;
      }
    };
  };
  return measure(settings, make_writer, make_reader);
}
