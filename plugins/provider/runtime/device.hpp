// All that the provider asks of a GPU. cuda/ implements it; the tests link a host interpreter
// instead.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/plan.hpp"
#include "runtime/options.hpp"
#include "runtime/stats.hpp"

namespace tensorbus::provider {

/// Where one run's inputs and outputs lie.
struct Addresses {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
};

/// Scratch memory for a program, and the graph over it. One thread uses it at a time, and each run
/// is ordered after the one before. The destructor waits for the last.
class Instance {
 public:
  virtual ~Instance() = default;

  /// Whether a run on `stream` would start without waiting for another stream.
  virtual bool is_ready_for(Stream stream) = 0;
  /// Queues the kernels one by one.
  virtual void launch(Stream stream, const Addresses& addresses) = 0;
  /// Queues them as one graph. Returns whether it had to capture that graph first.
  virtual bool replay(Stream stream, const Addresses& addresses) = 0;

  /// Queues the kernels into the application's capture, whose graph then holds this instance.
  virtual void launch_into_capture(Stream stream, const Addresses& addresses) = 0;
  virtual bool is_held() const = 0;
};

/// A plan with its constants on the device and its kernels chosen. It must outlive its instances.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::unique_ptr<Instance> instantiate() = 0;
  /// One for each step, if it was loaded with the option `profile`.
  virtual std::vector<StepTime> step_times() const { return {}; }
};

class Event {
 public:
  virtual ~Event() = default;
  virtual void record(Stream stream) = 0;
  virtual void delay(Stream stream) = 0;
  virtual void wait() = 0;
};

/// The session's log, which shows only warnings unless more is asked for.
struct Log {
  using Write = std::function<void(const std::string&)>;
  Write note, warn;
};

/// Any thread may call it. It takes up nothing on the GPU until it is used, must outlive all that
/// it makes, and throws std::runtime_error on a failure.
class Device {
 public:
  virtual ~Device() = default;

  /// The memory is ready for any stream.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void free(void* address) noexcept = 0;
  /// Keeps memory that is freed from now on from being reused before this stream's work so far is
  /// done.
  virtual void delay_reuse(Stream stream) = 0;
  /// Gives unused memory back to the system.
  virtual void trim() noexcept = 0;
  /// Between any host or device memory. With no stream, it returns when the copy is done.
  virtual void copy(void* to, const void* from, std::size_t bytes,
                    std::optional<Stream> stream) = 0;

  virtual std::shared_ptr<void> create_stream() = 0;
  virtual std::unique_ptr<Event> create_event() = 0;
  /// Tells apart the captures that the application starts; 0 if the stream is in none.
  virtual std::uint64_t capture_id(Stream stream) = 0;
  virtual void wait_for(Stream stream) = 0;
  virtual void wait_for_everything() = 0;

  virtual std::unique_ptr<Program> load(const Plan& plan, const Options& options,
                                        const Log& log) = 0;
};

/// By ordinal. If there is none, `problem` says why.
std::vector<std::unique_ptr<Device>> find_devices(std::string& problem);

}  // namespace tensorbus::provider
