#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "serve/binding.hpp"
#include "serve/fixed_buffers.hpp"
#include "serve/model_access.hpp"
#include "serve/output_shapes.hpp"

namespace tensorbus::detail {

/// Relaxed throughout: they are only read as figures.
struct CopyCounts {
  std::atomic<std::uint64_t> copies{0};
  std::atomic<std::uint64_t> bytes{0};
};

/// Takes tensors from wherever they lie through a session, and copies only those that it cannot use
/// there. Each thread that runs a model borrows one of these, with its lists and bindings.
class Runner {
 public:
  /// `fixed` is null unless the provider needs it.
  Runner(const Session& session, OutputShapes& shapes, FixedBuffers* fixed, CopyCounts& counts);

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs, const Stream& stream,
                               const Placer& place);
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
           const Stream& stream);

  /// Lets go of the last run's memory.
  void reset() noexcept {
    staged_.clear();
    deliveries_.clear();
  }

 private:
  struct Delivery {
    const Tensor* destination;
    const Tensor* source;
  };

  std::vector<NamedTensor> run_as_foretold(const Stream& stream, const Placer& place);
  /// The short way, for tensors that an earlier run took just as they are.
  bool run_as_before(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                     const Stream& stream);
  std::vector<Tensor> execute(const Stream& stream);
  void place_input(Operand& input, const Tensor* fixed, const Stream& stream);
  void place_output(Operand& output, const Tensor* fixed, const Stream& stream);
  void repeat_input(const Tensor& destination, const Tensor& input, const Stream& stream);

  bool is_direct() const;
  const Tensor* repeated_input(std::size_t output) const;
  bool would_overwrite_input(const Tensor& output, bool allow_same_memory) const;
  const Tensor& stage(const Tensor& like, Device device, const Stream& stream);
  void transfer(const Tensor& destination, const Tensor& source, const Stream& stream);
  void count_copy(const Tensor& tensor);

  const Session& session_;
  OutputShapes& shapes_;
  FixedBuffers* fixed_;
  CopyCounts& counts_;
  Bindings bindings_;

  std::vector<Operand> inputs_, outputs_;
  std::vector<Operand> computed_;  // The outputs that ONNX Runtime writes.
  std::vector<Tensor> staged_;     // Never reallocated, since operands point into it.
  std::vector<Delivery> deliveries_;
  Forecast forecast_;
};

}  // namespace tensorbus::detail
