#pragma once

#include <memory>
#include <string>

#include "cuda/driver.hpp"
#include "cuda/handles.hpp"
#include "kernels/device/arguments.cuh"
#include "kernels/kernel.hpp"

namespace tensorbus::provider::cuda {

/// A compiled kernel on the current device. Destroying it waits for the whole device.
class Module {
 public:
  Module(const Kernel& kernel, const std::string& image);
  CUfunction function() const { return function_; }

 private:
  static void unload(CUmodule module) { driver().unload_module(module); }

  Owner<CUmodule, unload> module_;
  CUfunction function_ = nullptr;
};

/// One of our own kernels, set up for one step: all of a launch but the addresses.
class OwnKernel {
 public:
  OwnKernel(const Kernel& kernel, std::shared_ptr<const Module> module);

  /// `early` lets it start while the kernel before it runs: programmatic dependent launch.
  void launch(Arguments arguments, cudaStream_t stream, bool early = false) const;
  /// Points a captured launch at other addresses. Replays that are already queued keep theirs.
  void repoint(cudaGraphExec_t graph, cudaGraphNode_t node, Arguments arguments) const;

 private:
  std::shared_ptr<const Module> module_;
  std::array<unsigned, 3> grid_;
  unsigned threads_, shared_bytes_, extent_;
};

}  // namespace tensorbus::provider::cuda
