#include "cli/reminder.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "bus/bridging.hpp"
#include "cli/output.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

constexpr std::chrono::seconds patience{3};

/// False if it was told to stop.
bool pause(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, patience, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace

Reminder::Reminder(std::function<std::string()> note)
    : thread_([note = std::move(note)](const std::stop_token& stop) {
        try {
          while (pause(stop)) {
            if (const std::string line = note(); !line.empty()) return report(line);
          }
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Ctrl-C closed what it asks.
        }
      }) {}

Reminder remind_of_wait(std::size_t subscribers, const std::string& topic) {
  return Reminder([=] {
    return detail::concat("waiting for ", subscribers,
                          subscribers == 1 ? " subscriber" : " subscribers",
                          topic.empty() ? "" : " of " + detail::quote(topic));
  });
}

std::string note_of_absent_publisher(std::span<const std::string> topics) {
  for (const std::string& topic : topics) {
    if (!detail::publisher_ids(topic).empty()) continue;
    return detail::quote(topic) + " has no publisher; `tensorbus list` shows the live topics";
  }
  return {};
}

}  // namespace tensorbus::cli
