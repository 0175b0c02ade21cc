#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/stream.hpp"

namespace tensorbus {

namespace detail {
class ModelCore;
struct ModelAccess;
}  // namespace detail

struct ModelOptions {
  /// By default the CPU, or cuda:0 if `provider` is one of NVIDIA GPUs.
  std::optional<Device> device;
  /// What a float32 model computes in: "fp32", or with our provider "fp16" or "bf16".
  std::string precision = "fp32";
  /// "tensorbus", "cpu", "cuda", "tensorrt", another of ONNX Runtime's providers, or the path of a
  /// provider plugin. By default "tensorbus" on a GPU and "cpu" on the CPU.
  std::string provider;
  std::map<std::string, std::string> provider_options;
  /// Stages every input and output through buffers that never move, for a provider whose graphs
  /// need that. Implied by `enable_cuda_graph` and `trt_cuda_graph_enable` for those who have them.
  bool fixed_addresses = false;
  /// For the nodes that run on the CPU. 0 means one for each core that this process may use.
  std::size_t threads = 0;
};

/// An input or an output, as the model declares it.
struct Port {
  std::string name;
  DType dtype;
  /// -1 for an extent that may change. No value if even the rank is open.
  std::optional<Dims> shape;
  /// The model's names for the open extents, such as "batch"; empty for the others.
  std::vector<std::string> axis_names;
  /// Where the model reads or writes it. A tensor that lies elsewhere is copied.
  Device device;
  /// An input that overrides one of the model's initializers, and may be left out.
  bool optional = false;
};

/// Prints as "float32 [batch, 3, 224, 224]".
TENSORBUS_API std::ostream& operator<<(std::ostream& out, const Port& port);

struct ModelStats {
  std::uint64_t runs = 0;
  /// Of CUDA graphs. Only our provider reports these.
  std::uint64_t replays = 0;
  std::uint64_t captures = 0;
  /// Inputs and outputs that could not be used where they lay.
  std::uint64_t copies = 0;
  std::uint64_t bytes_copied = 0;
  /// The nodes that the chosen provider did not take.
  std::size_t nodes_left = 0;
};

/// An ONNX model, run by ONNX Runtime on tensors where they lie. Any thread may call it.
///
/// On a GPU a run is queued on `stream`, and the caller waits only for what must reach the host.
/// A tensor's memory is kept until the run has finished; if it has no owner, you must keep it.
class TENSORBUS_API Model {
 public:
  /// Throws `Error` for a file, a device or a provider that cannot be used.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// All outputs, in memory that any publisher on `device()` sends without a copy.
  /// Throws `ArgumentError` for inputs that the model does not take, and `LimitError` if memory
  /// runs out.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs, const Stream& stream = {});
  /// Computes the outputs named, into the memory given.
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
           const Stream& stream = {});

  std::span<const Port> inputs() const;
  std::span<const Port> outputs() const;
  Device device() const;
  const std::string& provider() const;
  /// A line for each node that the provider did not take, such as "Resize 'up1': ...".
  std::span<const std::string> nodes_left() const;
  ModelStats stats() const;

 private:
  friend detail::ModelAccess;
  explicit Model(std::shared_ptr<detail::ModelCore> core) : core_(std::move(core)) {}
  detail::ModelCore& core() const;

  std::shared_ptr<detail::ModelCore> core_;
};

/// The ONNX Runtime that `Model` uses.
struct RuntimeInfo {
  std::string library;
  std::string version;
  std::vector<std::string> providers;  // Those that are built into it.
  std::string problem;                 // Why it cannot be used; empty if it can.
  std::string provider_library;        // Our provider's file, if that was found.
  std::string provider_problem;        // Why our provider cannot be used; empty if it can.
};

/// Loads ONNX Runtime and our provider, and says how that went.
TENSORBUS_API RuntimeInfo onnxruntime_info();

/// Names the ONNX Runtime library to load, if none is loaded yet. `TENSORBUS_ORT_LIBRARY` comes
/// before it; the application's own ONNX Runtime and the system's come after it.
TENSORBUS_API void set_onnxruntime_library(const std::filesystem::path& library);

}  // namespace tensorbus
