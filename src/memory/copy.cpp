#include "memory/gpu.hpp"
#include "memory/hold.hpp"
#include "memory/tracked_storage.hpp"
#include "tensor/copy_plan.hpp"
#include "tensor/host_copy.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace {

using detail::check;
using detail::CopyPlan;
using detail::fail;
using detail::Gpu;

/// Keeps our memory from being reused under the copy, and lets the GPU reach it directly.
void prepare(const Tensor& tensor, const Stream& stream) {
  TrackedStorage* storage = TrackedStorage::of(tensor);
  if (!storage) return;
  storage->record_stream(stream);
  if (const auto* segment = storage->segment_at(tensor.data())) (*segment)->pin(stream.device());
}

void hold_foreign_memory(const Tensor& destination, const Tensor& source, const Stream& stream) {
  std::vector<Ref<Storage>> owners;
  for (const Tensor* side : {&destination, &source}) {
    if (side->storage() && !TrackedStorage::of(*side)) owners.push_back(side->storage());
  }
  detail::hold_until_finished(std::move(owners), stream);
}

/// Unless the plan is one run of bytes, both sides lie on the stream's device.
void enqueue(const CopyPlan& plan, const Tensor& destination, const Tensor& source,
             const Stream& stream) {
  prepare(destination, stream);
  prepare(source, stream);
  const Device device = stream.device();
  const Gpu& gpu = Gpu::of(device);
  const TensorbusStridedCopy strided{plan.to,
                                     plan.from,
                                     plan.run_bytes,
                                     plan.rank(),
                                     plan.shape.data(),
                                     plan.to_strides.data(),
                                     plan.from_strides.data()};
  check(plan.rank() == 0
            ? gpu->copy(device.index(), plan.to, plan.from, plan.run_bytes, stream.handle())
            : gpu->copy_strided(device.index(), &strided, stream.handle()),
        "copy", device);
  hold_foreign_memory(destination, source, stream);
}

void enqueue(const Tensor& destination, const Tensor& source, const Stream& stream) {
  enqueue(CopyPlan(destination, source), destination, source, stream);
}

Tensor scratch_like(const Tensor& tensor, Device device, const Stream& stream) {
  return allocate(tensor.shape(), tensor.dtype(), device, stream);
}

void copy_within_gpu(const CopyPlan& plan, const Tensor& destination, const Tensor& source,
                     const Stream& stream) {
  if (!plan.may_overlap()) return enqueue(plan, destination, source, stream);
  if (plan.is_idle()) return;
  const Tensor scratch = scratch_like(source, source.device(), stream);
  enqueue(scratch, source, stream);
  enqueue(destination, scratch, stream);
}

// Each side is rearranged where it lies, so a contiguous tensor on the GPU costs no kernel.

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

/// Through pinned memory, since shareable blocks are mapped for one GPU only.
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
  const Device from = source.device();
  const Device to = destination.device();
  if (from.is_cpu() && to.is_cpu()) return detail::copy_on_host(destination, source);

  const CopyPlan plan(destination, source);
  if (from == to) return copy_within_gpu(plan, destination, source, stream.on(to));
  if (!from.is_cpu() && !to.is_cpu()) return copy_between_gpus(destination, source, stream);
  const Stream queue = stream.on(from.is_cpu() ? to : from);
  if (plan.rank() == 0) {
    enqueue(plan, destination, source, queue);
  } else if (from.is_cpu()) {
    upload(destination, source, queue);
  } else {
    download(destination, source, queue);
  }
  if (to.is_cpu() && !stream) queue.synchronize();
}

void copy(const TensorView& destination, const TensorView& source, const Stream& stream) {
  copy(Tensor(destination), Tensor(source), stream);
}

}  // namespace tensorbus
