#include "memory/gpu.hpp"
#include "memory/tracked_storage.hpp"
#include "tensor/host_copy.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace {

using detail::check;
using detail::fail;
using detail::Gpu;

// Keeps our memory from being reused under the copy, and lets the GPU reach it directly.
void prepare(const Tensor& tensor, const Stream& stream) {
  TrackedStorage* storage = TrackedStorage::of(tensor);
  if (!storage) return;
  storage->record_stream(stream);
  if (const auto* segment = storage->segment_at(tensor.data())) (*segment)->pin(stream.device());
}

Dims byte_strides(const TensorView& view) {
  Dims strides = view.strides();
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const auto item = static_cast<std::int64_t>(view.dtype().itemsize());
    strides[axis] = view.shape()[axis] > 1 ? strides[axis] * item : 0;
  }
  return strides;
}

// Both sides are contiguous, or lie on the stream's device.
void enqueue(const Tensor& destination, const Tensor& source, const Stream& stream) {
  prepare(destination, stream);
  prepare(source, stream);
  const Device device = stream.device();
  const Gpu& gpu = Gpu::of(device);
  if (destination.is_contiguous() && source.is_contiguous()) {
    check(gpu->copy(device.index(), destination.mutable_data(), source.data(), source.nbytes(),
                    stream.handle()),
          "copy", device);
    return;
  }
  const Dims to_strides = byte_strides(destination);
  const Dims from_strides = byte_strides(source);
  const TensorbusStridedCopy strided{
      destination.mutable_data(), source.data(),     source.dtype().itemsize(), source.rank(),
      source.shape().data(),      to_strides.data(), from_strides.data()};
  check(gpu->copy_strided(device.index(), &strided, stream.handle()), "copy", device);
}

Tensor scratch_like(const Tensor& tensor, Device device, const Stream& stream) {
  return allocate(tensor.shape(), tensor.dtype(), device, stream);
}

void upload(const Tensor& destination, Tensor source, const Stream& stream) {
  if (!source.is_contiguous()) {
    const Tensor packed = scratch_like(source, Device::cpu(), stream);
    detail::copy_on_host(packed, source);
    source = packed;
  }
  if (destination.is_contiguous()) return enqueue(destination, source, stream);
  const Tensor uploaded = scratch_like(source, destination.device(), stream);
  enqueue(uploaded, source, stream);
  enqueue(destination, uploaded, stream);
}

void download(const Tensor& destination, Tensor source, const Stream& stream) {
  if (!source.is_contiguous()) {
    const Tensor packed = scratch_like(source, source.device(), stream);
    enqueue(packed, source, stream);
    source = packed;
  }
  if (destination.is_contiguous()) return enqueue(destination, source, stream);
  const Tensor downloaded = scratch_like(source, Device::cpu(), stream);
  enqueue(downloaded, source, stream);
  stream.synchronize();
  detail::copy_on_host(destination, downloaded);
}

// Through pinned memory, since shareable blocks are mapped for one GPU only.
void copy_between_gpus(const Tensor& destination, const Tensor& source, const Stream& stream) {
  const bool named_at_source = stream && stream.device() == source.device();
  const Stream from = (named_at_source ? stream : Stream()).on(source.device());
  const Stream to = (named_at_source ? Stream() : stream).on(destination.device());
  const Tensor staged = scratch_like(source, Device::cpu(), from);
  from.wait_for(to);
  download(staged, source, from);
  to.wait_for(from);
  upload(destination, staged, to);
  from.wait_for(to);
}

}  // namespace

void copy(const Tensor& destination, const Tensor& source, const Stream& stream) {
  if (destination.shape() != source.shape() || destination.dtype() != source.dtype()) {
    fail<ArgumentError>("cannot copy ", source, " into ", destination,
                        ": shapes and dtypes must be equal");
  }
  destination.mutable_data();
  if (source.size() == 0) return;
  if (source.dtype().is_packed() && !(source.is_contiguous() && destination.is_contiguous())) {
    fail<ArgumentError>("cannot copy ", source, ": packed elements must be contiguous");
  }

  const Device from = source.device();
  const Device to = destination.device();
  if (from.is_cpu() && to.is_cpu()) return detail::copy_on_host(destination, source);
  if (from == to) return enqueue(destination, source, stream.on(to));
  if (from.is_cpu()) return upload(destination, source, stream.on(to));
  if (!to.is_cpu()) return copy_between_gpus(destination, source, stream);
  download(destination, source, stream.on(from));
  if (!stream) stream.on(from).synchronize();
}

void copy(const TensorView& destination, const TensorView& source, const Stream& stream) {
  copy(Tensor(destination), Tensor(source), stream);
}

}  // namespace tensorbus
