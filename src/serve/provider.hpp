#pragma once

#include <string>
#include <vector>

#include "serve/runtime.hpp"
#include "tensorbus/model.hpp"

namespace tensorbus::detail {

/// The execution provider of one model, and all that differs from one provider to the next.
class Provider {
 public:
  /// Throws `ArgumentError` for options that contradict each other, `Error` for what is not there.
  explicit Provider(const ModelOptions& options);

  void append_to(OrtSessionOptions* options) const;

  const std::string& name() const { return name_; }
  Device device() const { return device_; }
  bool is_cpu() const { return kind_ == Kind::cpu; }
  bool is_ours() const { return kind_ == Kind::ours; }

  /// Whether its work is ordered on a stream that we know, so that a run need not be waited for.
  bool follows_streams() const { return kind_ != Kind::cpu && kind_ != Kind::other; }
  /// The one stream of all runs, for a provider that cannot be given one for each run.
  const Stream& session_stream() const { return session_stream_; }
  /// For RunOptionsSetSyncStream. Null for a provider that takes none.
  Owned<OrtSyncStream> wrap(const Stream& stream) const;

  /// Whether it is ours, with graphs on, and nothing is staged for it.
  bool replays_at_any_address() const;
  bool needs_fixed_addresses() const { return fixed_addresses_; }
  /// Whether "gpu_graph_id" chooses among its graphs. Otherwise it has one, which every run
  /// replays.
  bool has_graph_ids() const { return kind_ != Kind::tensorrt; }

  /// The nodes that went to other providers, each described in a line.
  std::vector<std::string> nodes_left(const OrtSession* session) const;
  /// Adds what the provider itself has counted.
  void add_counts(ModelStats& stats) const;

 private:
  enum class Kind { cpu, ours, cuda, tensorrt, other };

  void identify(const std::string& asked);
  void choose_device(std::optional<Device> asked);

  const Runtime& runtime_;
  Kind kind_ = Kind::other;
  std::string name_;       // "cuda"
  std::string full_name_;  // "CUDAExecutionProvider"
  Device device_;
  std::vector<const OrtEpDevice*> offered_;  // The devices of a plugin.
  const OrtEpDevice* entry_ = nullptr;
  std::map<std::string, std::string> settings_;
  Stream session_stream_;
  bool fixed_addresses_ = false;
};

}  // namespace tensorbus::detail
