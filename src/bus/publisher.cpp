#include "tensorbus/publisher.hpp"

#include <array>

#include "bus/envelope.hpp"
#include "bus/publisher_core.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace {

using detail::Deadline;
using detail::fail;
using detail::Parcel;
using detail::PublisherCore;
using detail::Wanted;

/// The tensors of one message, on the stack unless there are many.
class WantedList {
 public:
  explicit WantedList(std::size_t count) {
    if (count == 0) fail<ArgumentError>("a message needs at least one tensor");
    if (count > limits::tensors) {
      fail<ArgumentError>("a message may have at most ", limits::tensors, " tensors, not ", count);
    }
    if (count > few_.size()) many_.resize(count);
    all_ = {many_.empty() ? few_.data() : many_.data(), count};
  }
  Wanted& operator[](std::size_t index) { return all_[index]; }
  std::span<const Wanted> all() const { return all_; }

 private:
  std::array<Wanted, 16> few_;
  std::vector<Wanted> many_;
  std::span<Wanted> all_;
};

Ref<Parcel> open(PublisherCore& core, std::span<const Wanted> tensors, const SendOptions& options,
                 Deadline& deadline) {
  if (!options.frame_id.empty()) detail::check_name(options.frame_id, "frame_id");
  const Stream stream = options.stream.on(core.device());
  Ref<Parcel> parcel = core.open(tensors, deadline);
  parcel->record_stream(stream);
  parcel->has_stamp = options.stamp_ns.has_value();
  parcel->stamp_ns = options.stamp_ns.value_or(0);
  if (parcel->frame_id != options.frame_id) parcel->frame_id = options.frame_id;
  return parcel;
}

Wanted to_send(std::string_view name, const Tensor& tensor, Device device) {
  const TrackedStorage* storage = TrackedStorage::of(tensor);
  const bool goes_as_it_is =
      storage && storage->is_publishable() && tensor.device() == device && tensor.is_contiguous() &&
      detail::is_aligned(tensor.data(), tensor.dtype()) && storage->segment_at(tensor.data());
  return {name, &tensor.shape(), tensor.dtype(), goes_as_it_is ? &tensor : nullptr};
}

void fill(const Ref<Parcel>& parcel, std::size_t index, const Tensor& source, const Stream& named) {
  const Tensor destination(parcel->views[index], parcel);
  if (source.device().is_cpu() && destination.device().is_cpu()) return copy(destination, source);
  const Stream stream =
      named.on(destination.device().is_cpu() ? source.device() : destination.device());
  if (!source.device().is_cpu()) {
    parcel->sources.push_back(source);
    return copy(destination, source, stream);
  }
  if (TrackedStorage::of(source) && source.readonly()) {
    return copy(destination, source, stream);
  }
  // The caller may change host memory as soon as we return, when an upload may not have begun.
  const Tensor pinned = allocate(source.shape(), source.dtype());
  copy(pinned, source);
  copy(destination, pinned, stream);
}

template <class SourceAt>
void send_tensors(PublisherCore& core, std::span<const Wanted> tensors, SourceAt source_at,
                  const SendOptions& options) {
  Deadline deadline(options.timeout);
  const Ref<Parcel> parcel = open(core, tensors, options, deadline);
  std::size_t bytes_copied = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].existing) continue;
    fill(parcel, i, source_at(i), options.stream);
    bytes_copied += source_at(i).nbytes();
  }
  core.publish(*parcel, bytes_copied, deadline);
}

Parcel& unpublished(detail::Contents& contents) {
  if (contents.frozen()) fail<ArgumentError>("this message has been published already");
  return static_cast<Parcel&>(contents);
}

}  // namespace

Loan::Loan(Ref<Storage> contents, std::shared_ptr<PublisherCore> publisher, Timeout timeout)
    : Message(detail::Internal{}, std::move(contents)),
      publisher_(std::move(publisher)),
      timeout_(timeout) {}

void Loan::set_stamp_ns(std::int64_t stamp_ns) {
  Parcel& parcel = unpublished(contents());
  parcel.has_stamp = true;
  parcel.stamp_ns = stamp_ns;
}

void Loan::set_frame_id(std::string_view frame_id) {
  detail::check_name(frame_id, "frame_id");
  unpublished(contents()).frame_id = frame_id;
}

void Loan::publish(Timeout timeout) {
  Deadline deadline(timeout);
  detail::usable(publisher_).publish(static_cast<Parcel&>(contents()), 0, deadline);
}

Publisher::Publisher(std::string_view topic, const PublisherOptions& options)
    : core_(std::make_shared<PublisherCore>(topic, options)) {
  try {
    core_->start();
  } catch (...) {
    core_->close();
    throw;
  }
}

Publisher& Publisher::operator=(Publisher&& other) noexcept {
  if (this != &other) {
    detail::let_go(core_);
    core_ = std::move(other.core_);
  }
  return *this;
}

Publisher::~Publisher() { detail::let_go(core_); }

PublisherCore& Publisher::core() const { return detail::usable(core_); }

Loan Publisher::loan(const Dims& shape, DType dtype, const SendOptions& options) {
  const Wanted only{default_tensor_name, &shape, dtype};
  Deadline deadline(options.timeout);
  return {open(core(), {&only, 1}, options, deadline), core_, options.timeout};
}

Loan Publisher::loan(std::span<const TensorSpec> tensors, const SendOptions& options) {
  WantedList wanted(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    wanted[i] = {tensors[i].name, &tensors[i].shape, tensors[i].dtype};
  }
  Deadline deadline(options.timeout);
  return {open(core(), wanted.all(), options, deadline), core_, options.timeout};
}

void Publisher::send(const Tensor& tensor, const SendOptions& options) {
  const Wanted only = to_send(default_tensor_name, tensor, core().device());
  send_tensors(core(), {&only, 1}, [&](std::size_t) -> const Tensor& { return tensor; }, options);
}

void Publisher::send(const TensorView& view, const SendOptions& options) {
  send(Tensor(view), options);
}

void Publisher::send(std::span<const NamedTensor> tensors, const SendOptions& options) {
  WantedList wanted(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    wanted[i] = to_send(tensors[i].name, tensors[i].tensor, core().device());
  }
  send_tensors(
      core(), wanted.all(), [&](std::size_t i) -> const Tensor& { return tensors[i].tensor; },
      options);
}

bool Publisher::wait_for_subscribers(std::size_t count, Timeout timeout) {
  Deadline deadline(timeout);
  return core().wait_for_subscribers(count, deadline);
}

std::size_t Publisher::subscriber_count() const { return core().subscriber_count(); }
const std::string& Publisher::topic() const { return (core_ ? *core_ : core()).topic(); }
Device Publisher::device() const { return (core_ ? *core_ : core()).device(); }
PublisherStats Publisher::stats() const { return core().stats(); }
bool Publisher::closed() const { return !core_ || core_->closed(); }

void Publisher::close() noexcept {
  if (core_ && !core_->is_inherited()) core_->close();
}

}  // namespace tensorbus
