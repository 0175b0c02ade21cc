#include "ort/provider.hpp"

#include "ort/current_run.hpp"
#include "ort/graph_import.hpp"
#include "ort/sync_stream.hpp"
#include "planner/planner.hpp"

namespace tensorbus::provider {
namespace {

Log::Write writer_for(const Api& api, const OrtLogger* logger, OrtLoggingLevel level) {
  return [&api, logger, level](const std::string& text) { api.log(logger, level, text); };
}

}  // namespace

Provider::Provider(const Api& api, Allocator& allocator, const OrtKernelRegistry* copy_kernels,
                   Options options, const OrtLogger* logger)
    : OrtEp{ORT_API_VERSION},
      api_(api),
      allocator_(allocator),
      copy_kernels_(copy_kernels),
      session_{allocator.device(),
               std::move(options),
               {writer_for(api, logger, ORT_LOGGING_LEVEL_INFO),
                writer_for(api, logger, ORT_LOGGING_LEVEL_WARNING)}} {
  GetName = [](const OrtEp*) noexcept { return TENSORBUS_PROVIDER_NAME; };
  GetCapability = [](OrtEp* base, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return self(base).api_.guard([&] { self(base).claim(graph, claims); });
  };
  Compile = [](OrtEp* base, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    return self(base).api_.guard([&] {
      for (std::size_t i = 0; i < count; ++i) results[i] = self(base).compile(graphs[i], fused[i]);
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, std::size_t) noexcept {
  };  // they go with this
  GetKernelRegistry = [](OrtEp* base, const OrtKernelRegistry** registry) noexcept -> OrtStatus* {
    *registry = self(base).copy_kernels_;
    return nullptr;
  };
  OnRunStart = [](OrtEp* base, const OrtRunOptions* run_options) noexcept {
    return self(base).api_.guard([&] { self(base).start_run(run_options); });
  };
  // ONNX Runtime flushes the run's stream after this, unless it was told not to wait.
  OnRunEnd = [](OrtEp*, const OrtRunOptions*, bool) noexcept -> OrtStatus* {
    current_run = {};
    return nullptr;
  };
  CreateSyncStreamForDevice = [](OrtEp* base, const OrtMemoryDevice*,
                                 OrtSyncStreamImpl** stream) noexcept {
    const Api& ort = self(base).api_;
    const Session& session = self(base).session_;
    return ort.guard(
        [&] { *stream = create_sync_stream(ort, session.device, session.options.stream); });
  };
  Sync = [](OrtEp* base) noexcept {
    return self(base).api_.guard([&] { self(base).session_.device.wait_for_everything(); });
  };
}

Provider::~Provider() {
  nodes_.clear();
  session_.device.trim();
}

void Provider::claim(const OrtGraph* source, OrtEpGraphSupportInfo* claims) {
  // The body of an If or a Loop stays with the provider of that node.
  if (api_.get<const OrtNode*>(api_->Graph_GetParentNode, source) != nullptr) return;
  const std::vector<const OrtNode*> nodes = nodes_of(api_, source);
  Graph graph = import_nodes(api_, source);
  std::vector<std::string> owners;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const char* owner = api_.get<const char*>(api_->Node_GetEpName, nodes[i]);
    // No operator has such a domain, so the planner leaves the node where it is.
    if (!owners.emplace_back(owner != nullptr ? owner : "").empty()) graph.nodes[i].domain = owner;
  }

  const auto [groups, reasons] = partition(graph);
  std::vector<std::string> left;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (reasons[i].empty() || owners[i] == TENSORBUS_PROVIDER_NAME) continue;
    left.push_back(graph.describe(graph.nodes[i]) + ": " +
                   (owners[i].empty() ? reasons[i] : owners[i] + " has claimed it"));
    session_.log.note("left to other providers: " + left.back());
  }
  session_.stats.set_nodes_left(std::move(left));

  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = true};
  for (const std::vector<std::size_t>& group : groups) {
    std::vector<const OrtNode*> members;
    members.reserve(group.size());
    for (const std::size_t index : group) members.push_back(nodes[index]);
    api_.check(api_.ep->EpGraphSupportInfo_AddNodesToFuse(claims, members.data(), members.size(),
                                                          &fusion));
  }
}

OrtNodeComputeInfo* Provider::compile(const OrtGraph* source, const OrtNode* fused) {
  Graph graph = import_group(api_, source, fused);
  session_.stats.nodes_claimed += graph.nodes.size();
  return nodes_
      .emplace_back(std::make_unique<FusedNode>(api_, session_, allocator_, std::move(graph)))
      .get();
}

void Provider::start_run(const OrtRunOptions* options) {
  // Graphs are told apart by their shapes, so every other id means the same.
  const char* graph_id = api_->GetRunConfigEntry(options, "gpu_graph_id");
  current_run = {&session_.stats, graph_id == nullptr || std::string_view(graph_id) != "-1"};
  ++session_.stats.runs;
}

}  // namespace tensorbus::provider
