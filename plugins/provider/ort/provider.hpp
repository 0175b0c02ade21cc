#pragma once

#include <memory>
#include <vector>

#include "ort/api.hpp"
#include "ort/fused_node.hpp"

namespace tensorbus::provider {

/// The execution provider of one session.
///
/// It never tells ONNX Runtime that it captures graphs, since a run would then skip straight to a
/// replay and never show its addresses. Each fused node captures and replays by itself.
class Provider : public OrtEp {
 public:
  Provider(const Api& api, Allocator& allocator, const OrtKernelRegistry* copy_kernels,
           Options options, const OrtLogger* logger);
  ~Provider();

 private:
  static Provider& self(OrtEp* base) { return *static_cast<Provider*>(base); }

  void claim(const OrtGraph* source, OrtEpGraphSupportInfo* claims);
  OrtNodeComputeInfo* compile(const OrtGraph* source, const OrtNode* fused);
  void start_run(const OrtRunOptions* options);

  const Api& api_;
  Allocator& allocator_;
  const OrtKernelRegistry* copy_kernels_;
  Session session_;
  std::vector<std::unique_ptr<FusedNode>> nodes_;
};

}  // namespace tensorbus::provider
