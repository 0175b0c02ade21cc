#pragma once

#include <span>
#include <vector>

#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// Outputs that are inputs of the next run. Each is read where it was written, with no copy, and a
/// run that fails leaves them as they were.
class State {
 public:
  /// Throws `ArgumentError` for an output that its input cannot take.
  State(const Model& model, const ServerOptions& options);

  bool has_input(std::size_t port) const;
  bool has_output(std::size_t port) const;

  /// Adds those that `inputs` lacks.
  void feed(std::vector<NamedTensor>& inputs, const Stream& stream) const;
  /// `outputs` are all of the model's, in order.
  void keep(std::span<const NamedTensor> outputs);

 private:
  struct Loop {
    std::size_t output = 0;
    std::size_t input = 0;
    std::optional<Tensor> last;
  };

  Dims first_shape(const Port& port, std::span<const NamedTensor> others) const;

  std::span<const Port> ports_;
  std::vector<Loop> loops_;
};

}  // namespace tensorbus::detail
