// Writes CUDA kernels for the steps of a plan. It is plain C++, and needs no GPU.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "planner/plan.hpp"

namespace tensorbus::provider {

/// The GPU that kernels are written for.
struct Target {
  int capability = 90;
  int processors = 132;
  std::size_t shared_bytes = std::size_t{227} << 10;  // the most that a block can have
  bool use_tf32 = true;
};

/// Whether groups of four warps can multiply together. Later GPUs have dropped that instruction.
constexpr bool has_warp_groups(int capability) { return capability == 90; }

/// A step, and what kernels need to know of its plan.
struct Problem {
  Problem(const Plan& plan, Step any_step);

  /// Tensors are numbered as in `Arguments::at`: the inputs, then the output.
  const Tensor& tensor(std::size_t slot) const;
  std::size_t output_slot() const { return step.inputs.size(); }
  /// Whether it lies in the caller's memory, and so is aligned only to its elements.
  bool is_bound(std::size_t slot) const;
  bool is_constant(std::size_t slot) const { return places[slot] == Place::constant; }

  Step step;
  std::vector<Place> places;
};

struct Kernel {
  std::string name;      // tells a step's candidates apart, in logs and in the cache
  std::string header;    // of kernels/device
  std::string function;  // the template there
  std::string members;   // of the struct that is its argument
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 0;
  std::size_t shared_bytes = 0;
  std::size_t workspace_bytes = 0;  // beyond the counters
  unsigned extent = 0;
  bool in_clusters = false;  // of the blocks along the grid's second dimension

  /// All that NVRTC needs beside `device_headers()`. It defines the kernel `entry()`.
  std::string source() const;
  std::string entry() const { return "tensorbus_" + function; }
};

struct Header {
  const char* name;
  const char* text;
};
const std::vector<Header>& device_headers();

/// Products and attention have several kernels, of which the fastest is found by timing.
bool has_candidates(const Step& step);
/// It serves any step, and for most kinds it is the only one.
Kernel plain_kernel(const Problem& problem, const Target& target);
/// Faster ones, the most promising first; perhaps none.
std::vector<Kernel> candidate_kernels(const Problem& problem, const Target& target);

/// Follows a library's bare product, and does the rest in place. It takes the step's arguments.
Kernel epilogue_kernel(const Problem& problem, const Target& target);

/// The kernels of device/trial.cuh, for `count` elements of a float type.
Kernel noise_kernel(DType dtype, std::size_t count);
Kernel comparing_kernel(DType dtype, std::size_t count);

}  // namespace tensorbus::provider
