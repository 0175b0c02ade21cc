#include "bus/envelope.hpp"

#include "bus/wire.hpp"
#include "tensorbus/message.hpp"

namespace tensorbus::detail {
namespace {

// Zigzag: a small difference of either sign makes a short number.
std::uint64_t fold_sign(std::int64_t value) {
  return static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
}
std::int64_t unfold_sign(std::uint64_t folded) {
  return static_cast<std::int64_t>(folded >> 1 ^ (0 - (folded & 1)));
}

}  // namespace

void write_envelope(const Contents& message, std::int64_t sent_ns, std::string& bytes) {
  WireWriter wire(bytes);
  wire.number(message.sequence).number(fold_sign(wrapping_subtract(message.stamp_ns, sent_ns)));
  wire.text(message.frame_id).number(message.views.size());
  for (std::size_t i = 0; i < message.views.size(); ++i) {
    const TensorView& view = message.views[i];
    const Segment& segment = *message.segments[i];
    const DType dtype = view.dtype();
    wire.text(message.names[i]).number(static_cast<std::uint8_t>(dtype.code)).number(dtype.bits);
    wire.number(dtype.lanes * 2U + dtype.padded).number(view.rank());
    for (const std::int64_t extent : view.shape()) wire.number(extent);
    wire.number(segment.id()).number(static_cast<const std::byte*>(view.data()) - segment.data());
  }
}

void Envelope::read(std::string_view bytes) {
  WireReader wire(bytes);
  sequence = wire.number();
  stamp_after_sent_ns = unfold_sign(wire.number());
  frame_id = wire.text(limits::name_bytes);
  items.resize(wire.number(limits::tensors));
  if (items.empty()) fail<Malformed>("it has no tensor");
  for (Item& item : items) {
    item.name = wire.text(limits::name_bytes);
    item.dtype.code = static_cast<DTypeCode>(wire.number(UINT8_MAX));
    item.dtype.bits = static_cast<std::uint8_t>(wire.number(UINT8_MAX));
    const std::uint64_t lanes = wire.number(UINT16_MAX * 2 + 1);
    item.dtype.lanes = static_cast<std::uint16_t>(lanes / 2);
    item.dtype.padded = lanes % 2 != 0;
    item.shape.resize(wire.number(max_rank));
    for (std::int64_t& extent : item.shape) {
      extent = static_cast<std::int64_t>(wire.number(INT64_MAX));
    }
    item.segment = wire.number();
    item.offset = wire.number();
  }
}

TensorView Envelope::Item::view_in(const Segment& memory) const {
  if (offset >= memory.size()) fail<Malformed>("a tensor starts outside its segment");
  try {
    TensorView view(static_cast<const void*>(memory.data() + offset), shape, dtype,
                    memory.device());
    if (view.nbytes() > memory.size() - offset)
      fail<Malformed>("a tensor ends outside its segment");
    if (!is_aligned(view)) fail<Malformed>("a tensor is misaligned");
    return view;
  } catch (const ArgumentError& error) {
    throw Malformed(error.what());
  }
}

}  // namespace tensorbus::detail
