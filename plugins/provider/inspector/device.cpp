// Two pretended GPUs that note each plan. The first runs nothing. The second runs plans on the
// host, which is slow, but a model that is split needs it: one part's results may shape the next.
#include "runtime/device.hpp"

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "planner/host_steps.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

std::mutex notes_mutex;
std::string notes;

void note(const Plan& plan) {
  const std::lock_guard lock(notes_mutex);
  notes += detail::concat(plan.arena_bytes, '\n');
  for (const Step& step : plan.steps) {
    for (const std::size_t earlier : step.after) notes += detail::concat(earlier, ' ');
    notes += detail::concat(':', to_string(step), '\n');
  }
}

void run_plan(const Plan& plan, const Addresses& addresses) {
  std::vector<std::byte> arena(plan.arena_bytes);
  std::vector<std::byte*> bases;
  for (const Buffer& buffer : plan.buffers) {
    const void* start = buffer.place == Place::arena ? arena.data() + buffer.position : nullptr;
    if (buffer.place == Place::input) start = addresses.inputs[buffer.position];
    if (buffer.place == Place::output) start = addresses.outputs[buffer.position];
    bases.push_back(static_cast<std::byte*>(const_cast<void*>(start)));
  }
  for (const Step& step : plan.steps) {
    std::vector<std::vector<std::byte>> constants;
    for (const Tensor& input : step.inputs) {
      const Buffer& buffer = plan.buffers[input.buffer];
      if (buffer.place == Place::constant)
        bases[input.buffer] = constants.emplace_back(buffer.pack()).data();
    }
    run_on_host(step, bases);
  }
}

class HostInstance : public Instance {
 public:
  explicit HostInstance(const Plan& plan) : plan_(plan) {}

 private:
  bool is_ready_for(Stream) override { return true; }
  bool is_held() const override { return false; }
  void launch(Stream, const Addresses& addresses) override { run_plan(plan_, addresses); }
  void launch_into_capture(Stream stream, const Addresses& addresses) override {
    launch(stream, addresses);
  }
  bool replay(Stream stream, const Addresses& addresses) override {
    launch(stream, addresses);
    return false;
  }

  const Plan& plan_;
};

class HostProgram : public Program {
 public:
  explicit HostProgram(Plan plan) : plan_(std::move(plan)) {}

 private:
  std::unique_ptr<Instance> instantiate() override { return std::make_unique<HostInstance>(plan_); }

  Plan plan_;
};

class PastEvent : public Event {
  void record(Stream) override {}
  void delay(Stream) override {}
  void wait() override {}
};

class NotingDevice : public Device {
 public:
  explicit NotingDevice(bool computes) : computes_(computes) {}

 private:
  void* allocate(std::size_t bytes) override {
    void* address = std::calloc(bytes + 1, 1);
    if (address == nullptr) throw std::bad_alloc();
    return address;
  }
  void free(void* address) noexcept override { std::free(address); }
  void delay_reuse(Stream) override {}
  void trim() noexcept override {}
  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream>) override {
    std::memcpy(to, from, bytes);
  }
  std::shared_ptr<void> create_stream() override { return std::make_shared<char>(); }
  std::unique_ptr<Event> create_event() override { return std::make_unique<PastEvent>(); }
  std::uint64_t capture_id(Stream) override { return 0; }
  void wait_for(Stream) override {}
  void wait_for_everything() override {}
  std::unique_ptr<Program> load(const Plan& plan, const Options&, const Log&) override {
    note(plan);
    return std::make_unique<HostProgram>(computes_ ? plan : Plan{});
  }

  bool computes_;
};

}  // namespace

std::vector<std::unique_ptr<Device>> find_devices(std::string&) {
  std::vector<std::unique_ptr<Device>> devices;
  for (const bool computes : {false, true})
    devices.push_back(std::make_unique<NotingDevice>(computes));
  return devices;
}

}  // namespace tensorbus::provider

/// The plans made since the last call. Each is a line with its arena's size, and then one for each
/// step: the steps that it waits for, a colon, and its description. Valid until the next call.
extern "C" [[gnu::visibility("default")]] const char* tensorbus_provider_take_plans() {
  using namespace tensorbus::provider;
  static std::string taken;
  const std::lock_guard lock(notes_mutex);
  taken = std::exchange(notes, {});
  return taken.c_str();
}
