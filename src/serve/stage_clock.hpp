#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "bus/latency.hpp"
#include "memory/gpu.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

enum class Stage : std::uint8_t { preprocess, model, postprocess, gpu, publish, total };

/// Times the stages of a server, and on a GPU shows them to profilers as NVTX ranges.
class StageClock {
 public:
  /// `title` names the range around a whole run.
  StageClock(Device device, std::string title)
      : gpu_(device.is_cpu() ? nullptr : &Gpu::of(device)), title_(std::move(title)) {}

  /// A stage, from here to the end of the scope. One that throws is not counted.
  class Scope {
   public:
    Scope(StageClock& clock, Stage stage);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    StageClock& clock_;
    Stage stage_;
    int exceptions_ = std::uncaught_exceptions();
    std::chrono::steady_clock::time_point start_;
  };

  /// The stages that have been timed. Any thread may call it.
  std::vector<StageLatency> latency() const;

 private:
  const Gpu* gpu_;
  std::string title_;
  mutable std::mutex mutex_;
  std::array<std::optional<LatencyCounts>, 6> counts_;
};

}  // namespace tensorbus::detail
