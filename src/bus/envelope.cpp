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
    const Segment& segment = *message.segments[i];
    const auto* data = static_cast<const std::byte*>(message.views[i].data());
    wire.number(segment.id()).number(data - segment.data());
  }
  bytes += message.encoded();
}

void Envelope::read(std::string_view bytes) {
  WireReader wire(bytes);
  sequence = wire.number();
  stamp_after_sent_ns = unfold_sign(wire.number());
  frame_id = wire.bytes(limits::name_bytes);
  places.resize(wire.number(limits::tensors));
  if (places.empty()) fail<Malformed>("it has no tensor");
  for (Place& place : places) place = {wire.number(), wire.number()};
  description = wire.rest();
}

void Envelope::open(Contents& message, std::int64_t sent_ns) const {
  message.read(description);
  if (message.views.size() != places.size()) fail<Malformed>("its tensors and their places differ");
  if (message.frame_id != frame_id) {
    if (!is_text(frame_id)) fail<Malformed>("a text is not UTF-8");
    message.frame_id = frame_id;
  }
  message.sequence = sequence;
  message.stamp_ns = wrapping_add(sent_ns, stamp_after_sent_ns);
}

void Envelope::place_next(Contents& message, const std::shared_ptr<Segment>& segment) const {
  const TensorView& view = message.views[message.segments.size()];
  const std::uint64_t offset = places[message.segments.size()].offset;
  if (offset >= segment->size()) fail<Malformed>("a tensor starts outside its segment");
  if (view.nbytes() > segment->size() - offset)
    fail<Malformed>("a tensor ends outside its segment");
  const std::byte* data = segment->data() + offset;
  if (!is_aligned(data, view.dtype())) fail<Malformed>("a tensor is misaligned");
  message.place_next(segment, data);
}

}  // namespace tensorbus::detail
