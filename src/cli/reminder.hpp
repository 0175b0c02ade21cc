#pragma once

#include <functional>
#include <span>
#include <string>
#include <thread>

namespace tensorbus::cli {

/// Says why nothing happens, so that a wait is not taken for a hang. While it lives, it calls
/// `note` every few seconds on another thread, until that gives a line to report.
class Reminder {
 public:
  explicit Reminder(std::function<std::string()> note);

 private:
  std::jthread thread_;
};

/// For as long as `--wait` waits. `topic` is empty if there are several.
Reminder remind_of_wait(std::size_t subscribers, const std::string& topic = "");

/// Names the first of the topics that has no publisher. Empty if each has one.
std::string note_of_absent_publisher(std::span<const std::string> topics);

}  // namespace tensorbus::cli
