#pragma once

#include "ort/api.hpp"
#include "ort/memory.hpp"
#include "runtime/plan_cache.hpp"

namespace tensorbus::provider {

/// A group of claimed nodes, which ONNX Runtime runs as one.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const Api& api, Session& session, Allocator& allocator, Graph graph);

 private:
  struct Bindings;

  void compute(OrtKernelContext* context);
  void bind_inputs(OrtKernelContext* context, Stream stream, Bindings& bindings);
  void bind_outputs(OrtKernelContext* context, const std::vector<Dims>& shapes, Bindings& bindings);

  const Api& api_;
  Allocator& allocator_;
  std::vector<bool> steering_;
  PlanCache plans_;
};

}  // namespace tensorbus::provider
