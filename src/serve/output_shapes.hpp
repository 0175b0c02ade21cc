#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "serve/session.hpp"

namespace tensorbus::detail {

/// For each output, its shape, or no value if that is known only after the run.
using Forecast = std::vector<std::optional<Dims>>;

/// Foretells the shapes of a model's outputs, so that it can write straight into shareable memory.
///
/// A shape is taken from the last run with the same input shapes, else from the model's
/// declaration. Either may be wrong; ONNX Runtime then refuses the run, which is made again without
/// a forecast. An output that has had two shapes for the same input shapes is not foretold again.
class OutputShapes {
 public:
  explicit OutputShapes(const Session& session)
      : session_(session), trust_(session.outputs.size(), Trust::declaration) {}

  void foretell(std::span<const Operand> inputs, Forecast& forecast);
  /// After a run for which `forecast` was wrong or incomplete.
  void learn(std::span<const Operand> inputs, const Forecast& forecast,
             std::span<const NamedTensor> outputs);

 private:
  enum class Trust { declaration, experience, none };

  std::optional<Dims> declared(const Port& output, std::span<const Operand> inputs) const;

  const Session& session_;
  std::mutex mutex_;
  std::vector<Trust> trust_;
  std::map<std::vector<std::int64_t>, std::vector<Dims>> seen_;
  std::vector<std::int64_t> key_;
};

}  // namespace tensorbus::detail
