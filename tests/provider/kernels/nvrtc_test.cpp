#include "cuda/nvrtc.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "kernels/kernel.hpp"
#include "plans.hpp"

namespace tensorbus::provider::cuda {
namespace {

/// One kernel of each template and type, or for the long tests all of them.
std::vector<Kernel> sample_kernels(const Target& target) {
  const bool wants_all = std::getenv("TENSORBUS_LONG_TESTS") != nullptr;
  std::vector<Kernel> kernels;
  std::set<std::string> seen;
  for (const auto family : {glue_samples, product_samples, attention_samples}) {
    for (const Sample& sample : family()) {
      const Problem problem(sample.plan, sample.plan.steps[0]);
      std::vector<Kernel> all = candidate_kernels(problem, target);
      all.push_back(plain_kernel(problem, target));
      for (const Kernel& kernel : all) {
        const char* type = kernel.function == "tiles" ? name_of(problem.step.output.dtype) : "";
        if (seen.insert(kind_of(kernel) + type).second || wants_all) kernels.push_back(kernel);
      }
    }
  }
  return kernels;
}

void compile_samples(const Target& target) {
  std::vector<Kernel> kernels = sample_kernels(target);
  kernels.push_back(noise_kernel(DType::float16, 1));
  kernels.push_back(comparing_kernel(DType::bfloat16, 1));
  for (const Kernel& kernel : kernels) {
    EXPECT_LE(kernel.shared_bytes, target.shared_bytes);
    EXPECT_TRUE(compile(kernel.source(), target.capability).starts_with("\177ELF"));
  }
}

TEST(Nvrtc, CompilesForTuring) { compile_samples({75, 40, 64 << 10}); }
TEST(Nvrtc, CompilesForHopper) { compile_samples({}); }

TEST(Nvrtc, GivesPtxForAGpuThatItDoesNotKnow) {
  const std::string image = compile(noise_kernel(DType::float32, 1).source(), 990);
  EXPECT_NE(image.find(".entry tensorbus_fill_with_noise"), std::string::npos);
}

// The compiler may move a load through the read-only cache above the wait, whatever that clobbers.
TEST(Nvrtc, KeepsKernelsSafeForDependentLaunch) {
  for (const Kernel& kernel : sample_kernels({})) {
    const std::string ptx = compile(kernel.source(), 990);
    const std::size_t wait = ptx.find("griddepcontrol.wait");
    EXPECT_NE(wait, std::string::npos) << kernel.function;
    EXPECT_LT(wait, ptx.find("griddepcontrol.launch_dependents")) << kernel.function;
    if (kernel.members.find("sin(") != std::string::npos) continue;  // CUDA's own table is read so
    EXPECT_EQ(ptx.find("ld.global.nc"), std::string::npos) << kernel.function;
  }
}

TEST(Nvrtc, SaysWhyItCannot) {
  const auto failure_of = [](const std::string& source, int capability) -> std::string {
    try {
      return compile(source, capability);
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  EXPECT_NE(failure_of("no_such_type x;", 90).find("no_such_type"), std::string::npos);
  EXPECT_EQ(failure_of("", 70),
            "the GPU has compute capability 7.0, and the provider needs 7.5 or later");
}

}  // namespace
}  // namespace tensorbus::provider::cuda
