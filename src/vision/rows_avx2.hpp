// What the row kernels for x86 share.
#pragma once

#include "vision/rows.hpp"

#define TENSORBUS_AVX2 [[gnu::target("avx2,fma,f16c")]]

namespace tensorbus::vision {

void sample_with_avx2(const Planes& out, const RowTaps& rows, const ColumnTaps& columns);

}  // namespace tensorbus::vision
