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

  class Binding {
    friend Bindings;
    struct Bound {
      std::size_t port;
      TensorView view;
    };
    std::uint64_t digest_ = 0;  // Of the addresses; 0 if it cannot be reused.
    bool is_direct_ = false;
    std::vector<Bound> inputs_, outputs_;
    Owned<OrtIoBinding> handle_{nullptr, nullptr};
  };

  explicit Bindings(const Session& session) : session_(session) {}

  /// Returns the outputs that have no tensor, in order. They are ONNX Runtime's memory, finished,
  /// and must be dropped before the next call. `direct` says that these are the caller's own
  /// tensors, all on the model's device, and so lets `find_direct` find them.
  std::vector<Tensor> run(std::span<const Operand> inputs, std::span<const Operand> outputs,
                          const Stream& stream, int graph, bool direct);

  /// The binding of a direct run with the same names and views, which need no checking again.
  Binding* find_direct(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);
  void run(Binding& binding, const Stream& stream) { launch(binding, stream, false, 0); }

 private:
  struct RunSettings {
    Stream stream;
    bool waits = false;
    int graph = 0;
    Owned<OrtSyncStream> wrapper;
    Owned<OrtRunOptions> options;
  };

  template <class Given>
  Binding* find(std::span<const Given> inputs, std::span<const Given> outputs);
  Binding& bind(std::span<const Operand> inputs, std::span<const Operand> outputs);
  void launch(Binding& binding, const Stream& stream, bool late, int graph);
  const OrtRunOptions* options_for(const Stream& stream, bool waits, int graph);
  std::vector<Tensor> take_late_outputs(Binding& binding, std::span<const Operand> outputs);

  const Session& session_;
  const Runtime& runtime_ = Runtime::get();
  std::vector<RunSettings>
      settings_;  // Declared first: a stream's wrapper must outlive its outputs.
  std::vector<Binding> bindings_;
  std::size_t next_to_replace_ = 0;
};

}  // namespace tensorbus::detail
