#include "tensor/host_copy.hpp"

#include <cstring>

namespace tensorbus::detail {
namespace {

void copy_axis(std::byte* to, const std::byte* from, const TensorView& destination,
               const TensorView& source, std::size_t axis) {
  const auto item = static_cast<std::int64_t>(source.dtype().itemsize());
  if (axis == source.rank()) {
    std::memcpy(to, from, item);
    return;
  }
  for (std::int64_t i = 0; i < source.shape()[axis]; ++i) {
    copy_axis(to + i * destination.strides()[axis] * item, from + i * source.strides()[axis] * item,
              destination, source, axis + 1);
  }
}

}  // namespace

void copy_on_host(const TensorView& destination, const TensorView& source) {
  auto* to = static_cast<std::byte*>(destination.mutable_data());
  if (source.size() == 0) return;
  if (destination.is_contiguous() && source.is_contiguous()) {
    std::memmove(to, source.data(), source.nbytes());
    return;
  }
  copy_axis(to, static_cast<const std::byte*>(source.data()), destination, source, 0);
}

}  // namespace tensorbus::detail
