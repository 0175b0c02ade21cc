// Two pretended GPUs, whose memory is the host's and whose work is done when it is queued.
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "interpreter.hpp"
#include "simulated_link.hpp"

namespace tensorbus::provider {
namespace {

/// Knows which addresses a real GPU could reach.
class Memory {
 public:
  void* allocate(std::size_t bytes) {
    std::vector<std::byte> block(bytes, std::byte{0xFF});
    void* address = block.data();
    const std::lock_guard lock(mutex_);
    blocks_.emplace(address, std::move(block));
    return address;
  }

  void free(void* address) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(address);
  }

  void require(const void* address, std::size_t bytes) {
    if (is_simulated_memory(address)) return;
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.lower_bound(address);
    if (block == blocks_.end() ||
        static_cast<const std::byte*>(address) + bytes > std::to_address(block->second.end())) {
      throw std::logic_error("a plan was given memory that is not the device's");
    }
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::vector<std::byte>, std::greater<>> blocks_;
};

class ReferenceProgram : public Program {
 public:
  ReferenceProgram(Plan plan, Memory& memory, bool profile)
      : memory_(memory), plan_(std::move(plan)), constants_(plan_.buffers.size()) {
    for (const Step& step : plan_.steps) {
      if (profile) pretended_times_.push_back({to_string(step) + ": the interpreter", 1});
      for (const Tensor& input : step.inputs) {
        const Buffer& buffer = plan_.buffers[input.buffer];
        if (buffer.place == Place::constant) constants_[input.buffer] = buffer.pack();
      }
    }
  }

  std::unique_ptr<Instance> instantiate() override { return std::make_unique<Run>(*this); }
  std::vector<StepTime> step_times() const override { return pretended_times_; }

 private:
  class Run : public Instance {
   public:
    explicit Run(const ReferenceProgram& program) : program_(program) {}
    bool is_ready_for(Stream) override { return true; }
    bool is_held() const override { return !joined_.empty(); }
    void launch(Stream stream, const Addresses& addresses) override {
      finish_simulated_work(stream);
      for (const Buffer& buffer : program_.plan_.buffers) {
        if (buffer.bytes == 0) continue;
        if (buffer.place == Place::input)
          program_.memory_.require(addresses.inputs[buffer.position], buffer.bytes);
        if (buffer.place == Place::output)
          program_.memory_.require(addresses.outputs[buffer.position], buffer.bytes);
      }
      interpret(program_.plan_, program_.constants_, addresses);
    }
    bool replay(Stream stream, const Addresses& addresses) override {
      launch(stream, addresses);
      return !std::exchange(captured_, true);
    }
    void launch_into_capture(Stream stream, const Addresses& addresses) override {
      const std::vector inputs(addresses.inputs.begin(), addresses.inputs.end());
      const std::vector outputs(addresses.outputs.begin(), addresses.outputs.end());
      join_simulated_capture(stream, joined_.emplace_back([this, inputs, outputs] {
        interpret(program_.plan_, program_.constants_, {inputs, outputs});
      }));
    }

   private:
    const ReferenceProgram& program_;
    bool captured_ = false;
    std::list<std::function<void()>> joined_;  // What the application's graphs run.
  };

  Memory& memory_;
  Plan plan_;
  std::vector<std::vector<std::byte>> constants_;
  std::vector<StepTime> pretended_times_;
};

class PastEvent : public Event {
  void record(Stream) override {}
  void delay(Stream) override {}
  void wait() override {}
};

class ReferenceDevice : public Device {
  void* allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  void free(void* address) noexcept override { memory_.free(address); }
  void delay_reuse(Stream) override {}
  void trim() noexcept override {}
  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> stream) override {
    if (stream) finish_simulated_work(*stream);
    std::memcpy(to, from, bytes);
  }
  std::shared_ptr<void> create_stream() override { return create_simulated_stream(); }
  std::unique_ptr<Event> create_event() override { return std::make_unique<PastEvent>(); }
  std::uint64_t capture_id(Stream stream) override { return is_simulated_capture(stream) ? 1 : 0; }
  void wait_for(Stream) override {}
  void wait_for_everything() override {}
  std::unique_ptr<Program> load(const Plan& plan, const Options& options, const Log&) override {
    return std::make_unique<ReferenceProgram>(plan, memory_, options.profile);
  }

  Memory memory_;
};

}  // namespace

std::vector<std::unique_ptr<Device>> find_devices(std::string&) {
  std::vector<std::unique_ptr<Device>> devices(2);
  for (auto& device : devices) device = std::make_unique<ReferenceDevice>();
  return devices;
}

}  // namespace tensorbus::provider
