#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>

namespace tensorbus::testing {

/// A `T` of zeros that later children see too. It lasts as long as the process.
template <class T>
T& shared_with_children() {
  return *static_cast<T*>(
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

/// One end of a line between a test and its child, for keeping the two in step.
class Line {
 public:
  explicit Line(int fd = -1) : fd_(fd) {}
  void say(std::int64_t value = 0) const;
  /// Throws if the other side has gone, or says nothing for a minute.
  std::int64_t hear() const;

 protected:
  int fd_;
};

/// A forked process that runs `body`. Its failed expectations and exceptions fail `finish`.
/// It is killed when this goes, or when its parent does.
class Child : public Line {
 public:
  explicit Child(const std::function<void(const Line& parent)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  /// Whether it ended well.
  [[nodiscard]] bool finish();
  /// Its status, as `waitpid` gives it.
  int wait();
  void kill();
  void stop() const;
  void resume() const;

 private:
  pid_t pid_;
};

}  // namespace tensorbus::testing
