#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tensorbus/model.hpp"

namespace tensorbus::detail {

/// Gives the memory of an output, on the model's device, once its shape is known.
using Placer = std::function<Tensor(std::size_t port, const Dims& shape)>;

/// What a server needs of a model, beyond its public face.
struct TENSORBUS_API ModelAccess {
  /// As `Model::run`, with the outputs where `place` says. Without one they come from `allocate`.
  static std::vector<NamedTensor> run(Model& model, std::span<const NamedTensor> inputs,
                                      const Stream& stream, const Placer& place);
  /// Whether a run is one CUDA graph and nothing else, so that a larger one can take it in.
  static bool is_one_graph(const Model& model);
  /// A second handle to the same model.
  static Model share(const Model& model);
};

}  // namespace tensorbus::detail
