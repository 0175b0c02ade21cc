#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "serve/session.hpp"

namespace tensorbus::detail {

/// ONNX Runtime would not run the model on these tensors.
class RunRefused : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// Runs a session on tensors that already lie where it wants them. For one thread at a time.
///
/// Messages come back to the same few addresses, so the I/O binding of each set of addresses is
/// kept. A binding owns no memory: a message is free to go once its run has finished.
class Bindings {
 public:
  /// The graph of a run that must not be captured.
  static constexpr int no_graph = -1;

  explicit Bindings(const Session& session) : session_(session) {}

  /// Returns the outputs that have no tensor, in order. They are ONNX Runtime's memory, finished,
  /// and must be dropped before the next call.
  std::vector<Tensor> run(std::span<const Operand> inputs, std::span<const Operand> outputs,
                          const Stream& stream, int graph);

 private:
  struct Binding {
    std::uint64_t digest = 0;
    std::vector<std::int64_t> key;  // Ports, addresses and shapes. Empty if it cannot be reused.
    Owned<OrtIoBinding> handle{nullptr, nullptr};
  };
  struct Launch {
    Stream stream;
    bool waits = false;
    int graph = 0;
    Owned<OrtSyncStream> wrapper;
    Owned<OrtRunOptions> options;
  };

  Binding& binding_for(std::span<const Operand> inputs, std::span<const Operand> outputs);
  void bind(Binding& binding, std::span<const Operand> inputs, std::span<const Operand> outputs);
  const OrtRunOptions* options_for(const Stream& stream, bool waits, int graph);
  std::vector<Tensor> take_late_outputs(Binding& binding, std::span<const Operand> outputs);

  const Session& session_;
  const Runtime& runtime_ = Runtime::get();
  std::vector<Launch> launches_;  // Declared first: a stream's wrapper must outlive its outputs.
  std::vector<Binding> bindings_;
  std::size_t next_to_replace_ = 0;
};

}  // namespace tensorbus::detail
