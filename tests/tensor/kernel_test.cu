#include <cuda_bf16.h>

#include <numeric>
#include <vector>

#include "support/kernels.hpp"
#include "tensorbus/typed_view.hpp"

namespace tensorbus::testing {
namespace {

using Kernels = GpuTest;

__global__ void sum_rows(TypedView<__nv_bfloat16, 1> sums, TypedView<const float, 2> rows) {
  const TypedView<const float, 1> row = rows[threadIdx.x];
  float sum = 0;
  for (std::int64_t column = 0; column < row.size(); ++column) sum += row[column];
  sums(threadIdx.x) = __float2bfloat16(sum);
}

TEST_F(Kernels, IndexATypedView) {
  std::vector<float> values(12);
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor matrix = allocate({3, 4}, dtypes::float32, gpu);
  const Tensor sums = allocate({4}, dtypes::bfloat16, gpu);
  copy(matrix, Tensor(TensorView(values.data(), {3, 4}, dtypes::float32)));
  sum_rows<<<1, 4>>>(TypedView<__nv_bfloat16, 1>(sums.slice(0, 3, -1, -1)),
                     TypedView<const float, 2>(matrix.permute({1, 0})));
  const Tensor result = allocate({4}, dtypes::bfloat16);
  copy(result, sums);
  const TypedView<const __nv_bfloat16, 1> got(result);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(__bfloat162float(got(i)), 21.0F - 3.0F * i);
}

TEST_F(Kernels, CopyPastTwoToThe32Elements) {
  constexpr std::int64_t rows = 65537;
  constexpr std::int64_t columns = 65536;
  if (backends().back().devices[0].memory_bytes < std::size_t{12} << 30) {
    GTEST_SKIP() << "needs a GPU of 12 GiB";
  }
  const Tensor marks = allocate({rows, 1}, dtypes::uint8);
  const TypedView<std::uint8_t, 2> mark(marks);
  for (std::int64_t row = 0; row < rows; ++row) mark(row, 0) = static_cast<std::uint8_t>(row % 251);
  const Tensor column = allocate({rows, 1}, dtypes::uint8, gpu);
  const Tensor large = allocate({rows, columns}, dtypes::uint8, gpu);
  copy(column, marks);
  copy(large, column.broadcast_to({rows, columns}));
  const Tensor last = allocate({rows}, dtypes::uint8);
  copy(last, large.select(1, columns - 1));
  const TypedView<const std::uint8_t, 1> got(last);
  for (std::int64_t row = 0; row < rows; ++row) ASSERT_EQ(got(row), row % 251) << row;
}

}  // namespace
}  // namespace tensorbus::testing
