#include "tensorbus/dims.hpp"

#include <ostream>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {

void Dims::spill(std::size_t size) {
  if (size > max_rank) {
    detail::fail<ArgumentError>("a tensor may have at most ", max_rank, " axes, not ", size);
  }
  if (spilled_) return;
  spilled_ = new std::int64_t[max_rank];
  std::copy(inline_.begin(), inline_.end(), spilled_);
}

void Dims::copy_spilled(const Dims& other) {
  if (other.size_ > inline_size) spill(other.size_);
  std::copy(other.begin(), other.end(), data());
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (std::size_t axis = 0; axis < dims.size(); ++axis) out << (axis ? ", " : "") << dims[axis];
  return out << ']';
}

}  // namespace tensorbus
