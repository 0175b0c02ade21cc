// Each kernel against the host interpreter.
#include <algorithm>
#include <set>

#include "cuda/context.hpp"
#include "gpu_fixture.hpp"
#include "plans.hpp"

namespace tensorbus::provider::cuda {
namespace {

std::vector<Sample> all_samples() {
  std::vector<Sample> all;
  for (const auto family : {glue_samples, product_samples, attention_samples})
    std::ranges::move(family(), std::back_inserter(all));
  return all;
}

/// Compiling all of them for the host takes minutes. Otherwise it is the first of each kind, for a
/// GPU so small that threads take whole vectors.
bool tries_everything() {
  return cudnn_version() != 0 || std::getenv("TENSORBUS_LONG_TESTS") != nullptr;
}

std::vector<Kernel> kernels_for(const Problem& problem, Target target) {
  std::vector<Kernel> kernels;
  std::set<std::string> sources;
  const auto add = [&](const Kernel& kernel) {
    if (sources.insert(kernel.source()).second) kernels.push_back(kernel);
  };
  for (const int processors :
       tries_everything() ? std::vector{1, target.processors} : std::vector{1}) {
    target.processors =
        has_candidates(problem.step) || problem.step.source() ? processors * 8 : processors;
    add(plain_kernel(problem, target));
    std::set<std::string> kinds;
    // A later GPU runs the kernels of an earlier one too.
    for (const int capability : {std::min(target.capability, 80), target.capability}) {
      Target older = target;
      older.capability = capability;
      const bool is_wanted = tries_everything() && capability == target.capability;
      for (const Kernel& kernel : candidate_kernels(problem, older)) {
        if (kinds.insert(kind_of(kernel)).second || is_wanted) add(kernel);
      }
    }
  }
  return kernels;
}

class Kernels : public OnGpu, public testing::WithParamInterface<std::size_t> {};

TEST_P(Kernels, AgreeWithTheInterpreter) {
  const Sample sample = all_samples()[GetParam()];
  const Problem problem(sample.plan, sample.plan.steps[0]);
  const Tensor& output = problem.step.output;
  const Bytes expected = sample.expected()[output.buffer];
  check(cudaSetDevice(0), "start");
  Context context(0);
  DiskCache cache("off");
  Compiler compiler(context.modules, cache, context.target.capability);
  const std::vector<Kernel> kernels = kernels_for(problem, context.target);
  for (const Kernel& kernel : kernels) compiler.request(kernel);

  for (const Kernel& kernel : kernels) {
    const MemoryPool::Block workspace = context.pool.zeros(counter_bytes + kernel.workspace_bytes);
    // The second run finds the counters as the first has left them, and the caller's memory askew.
    for (const bool is_askew : {false, true}) {
      Arguments arguments{.workspace = reinterpret_cast<char*>(workspace.get())};
      std::vector<MemoryPool::Block> blocks;
      for (std::size_t slot = 0; slot <= problem.output_slot(); ++slot) {
        const Tensor& tensor = problem.tensor(slot);
        const std::size_t shift = is_askew && problem.is_bound(slot) ? size_of(tensor.dtype) : 0;
        Bytes bytes = sample.contents[tensor.buffer];
        bytes.insert(bytes.begin(), shift, {});
        blocks.push_back(context.pool.upload(bytes));
        arguments.at[slot] = blocks.back().get() + shift + tensor.byte_offset();
      }
      compiler.load(kernel).launch(arguments, cudaStreamPerThread);
      Bytes got(expected.size());
      const auto* start = static_cast<std::byte*>(arguments.at[problem.output_slot()]);
      check(cudaMemcpyAsync(got.data(), start - output.byte_offset(), got.size(), cudaMemcpyDefault,
                            cudaStreamPerThread),
            "download");
      check(cudaStreamSynchronize(cudaStreamPerThread), "run a kernel");
      const bool is_tf32 = kernel.function == "tiles" && output.dtype == DType::float32;
      ASSERT_EQ(difference(got, expected, output.dtype, is_tf32 ? 5e-3 : 0), "")
          << kernel.name << '\n'
          << kernel.source();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::Range<std::size_t>(0, all_samples().size()),
                         [](const auto& test) {
                           static const std::vector<Sample> samples = all_samples();
                           return samples[test.param].name;
                         });

}  // namespace
}  // namespace tensorbus::provider::cuda
