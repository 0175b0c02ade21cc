#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "memory/plugin_kernels.h"
#include "memory/process.hpp"
#include "tensorbus/stream.hpp"

namespace tensorbus::detail {

/// Work on one stream, captured as a CUDA graph. The plugin's own kernels in it can be pointed at
/// other memory before each launch; all else keeps the addresses that it was captured with.
class Graph {
 public:
  /// Captures what `queue` puts on `stream`, which must not be a default one. Nothing runs. If this
  /// throws, the capture has been ended and the stream can be used as before.
  Graph(const Stream& stream, const std::function<void()>& queue);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// Launches that are still queued finish.
  ~Graph();

  /// `repoint` repeats the capture's calls of `vision`, and no others, in the same order, with this
  /// launch's tensors and options. They queue nothing: they change the graph, which is then queued.
  /// Keep those tensors until this has returned.
  void launch(const std::function<void()>& repoint);

  /// Queues one of the plugin's kernels, or hands it to the graph that this thread is working on.
  /// `owners` are kept until it has run.
  static void submit(const TensorbusKernel& kernel, const Stream& stream,
                     std::vector<Ref<Storage>> owners);
  /// Whether this thread is inside the constructor, where work is only described.
  static bool is_being_captured();

 private:
  struct Node {
    void* handle;
    TensorbusKernelKind kind;
  };

  void repoint_next(const TensorbusKernel& kernel);

  Stream stream_;
  void* handle_ = nullptr;
  std::vector<Node> nodes_;
  std::size_t next_node_ = 0;
  std::vector<Ref<Storage>> owners_;
  Origin origin_;
};

}  // namespace tensorbus::detail
