#include "support/simulated_vision.hpp"

#include "support/cuda_on_host.hpp"
// After the above, which stands in for CUDA's headers.
#include "cuda/vision_kernels.cuh"

namespace tensorbus::testing {

void run_on_host(const TensorbusKernel& kernel) {
  const cuda::Launch launch = cuda::plan_launch(kernel);
  cuda_on_host::launch(launch.grid, launch.threads,
                       [&] { cuda::kernel_functions[kernel.kind](kernel); });
}

}  // namespace tensorbus::testing
