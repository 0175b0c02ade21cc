#include "bus/description.hpp"

#include "bus/wire.hpp"
#include "memory/pool.hpp"
#include "tensorbus/message.hpp"

namespace tensorbus::detail {
namespace {

/// The most that one tensor adds to an envelope.
std::size_t envelope_cost(const Wanted& tensor) {
  return tensor.name.size() + tensor.shape->size() + 40;
}

/// Returns their cost.
std::size_t check_tensors(std::span<const Wanted> tensors) {
  std::size_t cost = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Wanted& tensor = tensors[i];
    check_name(tensor.name, "a tensor's name");
    for (const Wanted& earlier : tensors.first(i)) {
      if (earlier.name == tensor.name) {
        fail<ArgumentError>("two tensors of a message are named ", quote(tensor.name));
      }
    }
    cost += envelope_cost(tensor);
  }
  if (cost > limits::description_bytes) {
    fail<ArgumentError>("the names and shapes of a message may take at most ",
                        limits::description_bytes, " bytes, not ", cost);
  }
  return cost;
}

void write_type(WireWriter& wire, DType dtype, const Dims& shape) {
  wire.number(static_cast<std::uint8_t>(dtype.code)).number(dtype.bits);
  wire.number(dtype.lanes * 2U + dtype.padded).number(shape.size());
  for (const std::int64_t extent : shape) wire.number(extent);
}

DType read_dtype(WireReader& wire) {
  DType dtype;
  dtype.code = static_cast<DTypeCode>(wire.number(UINT8_MAX));
  dtype.bits = static_cast<std::uint8_t>(wire.number(UINT8_MAX));
  const std::uint64_t lanes = wire.number(UINT16_MAX * 2 + 1);
  dtype.lanes = static_cast<std::uint16_t>(lanes / 2);
  dtype.padded = lanes % 2 != 0;
  return dtype;
}

Dims read_shape(WireReader& wire) {
  Dims shape;
  shape.resize(wire.number(max_rank));
  for (std::int64_t& extent : shape) extent = static_cast<std::int64_t>(wire.number(INT64_MAX));
  return shape;
}

}  // namespace

void Description::describe(std::span<const Wanted> tensors) {
  if (matches(tensors)) return;
  const std::size_t cost = check_tensors(tensors);
  start_over(tensors.size());
  encoded_.reserve(cost);  // So that it cannot be left half written.
  for (const Wanted& tensor : tensors) add(tensor.name, *tensor.shape, tensor.dtype);
  WireWriter wire(encoded_);
  wire.number(tensors.size());
  for (const Wanted& tensor : tensors)
    write_type(wire.text(tensor.name), tensor.dtype, *tensor.shape);
}

void Description::describe_like(const Description& other) {
  if (encoded_ == other.encoded_) return;
  start_over(other.views.size());
  for (std::size_t i = 0; i < other.views.size(); ++i) {
    add(other.names[i], other.views[i].shape(), other.views[i].dtype());
  }
  encoded_ = other.encoded_;
}

void Description::read(std::string_view bytes) {
  if (!bytes.empty() && bytes == encoded_) return;
  WireReader wire(bytes);
  const std::size_t count = wire.number(limits::tensors);
  if (count == 0) fail<Malformed>("it has no tensor");
  start_over(count);
  while (views.size() < count) {
    const std::string_view name = wire.text(limits::name_bytes);
    const DType dtype = read_dtype(wire);
    try {
      add(name, read_shape(wire), dtype);
    } catch (const ArgumentError& error) {
      throw Malformed(error.what());
    }
    views.back().make_readonly();
  }
  encoded_ = bytes;
}

bool Description::matches(std::span<const Wanted> tensors) const {
  if (encoded_.empty() || tensors.size() != views.size()) return false;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Wanted& tensor = tensors[i];
    if (tensor.dtype != views[i].dtype() || *tensor.shape != views[i].shape() ||
        tensor.name != names[i]) {
      return false;
    }
  }
  return true;
}

void Description::start_over(std::size_t count) {
  encoded_.clear();
  names.resize(count);  // Not cleared, so that a long one is not allocated again.
  views.clear();
  bytes_ = slot_bytes_ = 0;
}

void Description::add(std::string_view name, const Dims& shape, DType dtype) {
  void* nowhere = this;  // A view must not be null.
  names[views.size()] = name;
  const std::size_t size = views.emplace_back(nowhere, shape, dtype).nbytes();
  bytes_ += size;
  slot_bytes_ += Pool::slot_bytes(size);
}

}  // namespace tensorbus::detail
