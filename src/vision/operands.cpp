#include "vision/operands.hpp"

#include <algorithm>

#include "memory/gpu.hpp"
#include "memory/graph.hpp"
#include "memory/tracked_storage.hpp"
#include "tensorbus/layout.hpp"

namespace tensorbus::vision {
namespace {

TensorbusElement element_of(DType dtype) {
  if (dtype == dtypes::float16) return TENSORBUS_FLOAT16;
  if (dtype == dtypes::bfloat16) return TENSORBUS_BFLOAT16;
  if (dtype == dtypes::uint8) return TENSORBUS_UINT8;
  if (dtype == dtypes::int32) return TENSORBUS_INT32;
  return dtype == dtypes::int64 ? TENSORBUS_INT64 : TENSORBUS_FLOAT32;
}

TensorbusArray describe(const char* name, const TensorView& tensor) {
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) % tensor.dtype().itemsize() != 0) {
    refuse("the address of ", name, " is not aligned for ", tensor.dtype());
  }
  TensorbusArray array{const_cast<void*>(tensor.data()), {}, element_of(tensor.dtype())};
  std::ranges::copy(tensor.strides(), array.strides);
  return array;
}

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (a.device() != b.device() || a.size() == 0 || b.size() == 0) return false;
  const auto span_of = [](const TensorView& view) {
    const ByteRange range = byte_range(view.shape(), view.strides(), view.dtype());
    const auto first = reinterpret_cast<std::intptr_t>(view.data());
    return ByteRange{first + range.begin, first + range.end};
  };
  const ByteRange one = span_of(a);
  const ByteRange other = span_of(b);
  return one.begin < other.end && other.begin < one.end;
}

}  // namespace

void require_dtype(const char* name, const TensorView& tensor,
                   std::initializer_list<DType> dtypes) {
  if (std::ranges::find(dtypes, tensor.dtype()) != dtypes.end()) return;
  std::string wanted;
  for (const DType& dtype : dtypes) {
    if (!wanted.empty()) wanted += &dtype + 1 == dtypes.end() ? " or " : ", ";
    wanted += dtype.name();
  }
  refuse(name, " must be ", wanted, ", not ", tensor);
}

int checked_extent(const char* name, std::int64_t extent, int most) {
  if (extent < 1 || extent > most) refuse(name, " must be from 1 to ", most, ", not ", extent);
  return static_cast<int>(extent);
}

Operands::Operands(const char* name, const Tensor& source, const Stream& stream)
    : source_name_(name),
      source_(source),
      device_(source.device()),
      stream_(are_on_host() ? Stream() : stream.on(device_)),
      is_stream_named_(stream) {
  if (!are_on_host()) return;
  if (stream.is_capturing()) refuse("cannot capture work on ", name, " in host memory");
  // The stream may still be filling what the CPU is about to read.
  stream.synchronize();
}

void Operands::use(const Tensor& tensor) {
  if (!TrackedStorage::of(tensor)) {
    if (tensor.storage() && !are_on_host()) foreign_owners_.push_back(tensor.storage());
  } else if (!detail::Graph::is_being_captured()) {
    join_stream(tensor, stream_);
  }
}

TensorbusArray Operands::read(const char* name, const Tensor& tensor) {
  if (tensor.device() != device_) {
    refuse(name, " on ", tensor.device(), " cannot go with ", source_name_, " on ", device_);
  }
  use(tensor);
  return describe(name, tensor);
}

TensorbusArray Operands::write(const char* name, const Tensor& tensor) {
  if (tensor.readonly()) refuse("cannot write ", name, " into read-only memory");
  if (may_overlap(tensor, source_)) refuse(name, " and ", source_name_, " share memory");
  TensorbusArray array = describe(name, tensor);
  if (tensor.device().is_cpu() && !are_on_host()) {
    if (tensor.size() > 0) array.data = address_for_gpu(name, tensor);
    writes_to_host_ = true;
  } else if (tensor.device() != device_) {
    refuse("cannot write ", name, " on ", tensor.device(), " from ", source_name_, " on ", device_,
           ": copy ", source_name_, " there first");
  }
  use(tensor);
  return array;
}

void* Operands::address_for_gpu(const char* name, const Tensor& tensor) const {
  const TrackedStorage* storage = TrackedStorage::of(tensor);
  const auto* segment = storage ? storage->segment_at(tensor.data()) : nullptr;
  if (!segment) {
    refuse(device_, " cannot write ", name,
           " into this host memory: use memory of that GPU, or host memory that tensorbus "
           "allocated or loaned");
  }
  (*segment)->pin(device_);
  void* start = nullptr;
  detail::check(
      detail::Gpu::of(device_)->address_of_pinned(device_.index(), (*segment)->data(), &start),
      "map host memory", device_);
  return static_cast<std::byte*>(start) +
         (static_cast<const std::byte*>(tensor.data()) - (*segment)->data());
}

void Operands::launch(const TensorbusKernel& kernel) const {
  detail::Graph::submit(kernel, stream_, foreign_owners_);
}

void Operands::finish() const {
  if (writes_to_host_ && !is_stream_named_) stream_.synchronize();
}

}  // namespace tensorbus::vision
