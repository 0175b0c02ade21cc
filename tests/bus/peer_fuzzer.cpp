// A libFuzzer target for all that is read from a peer. The first byte chooses what the rest is.
// A reader may throw `Malformed`; anything else, or any access out of bounds, is a finding.

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <cstring>

#include "bus/control.hpp"
#include "bus/envelope.hpp"
#include "bus/peer_name.hpp"
#include "bus/ring.hpp"
#include "bus/status.hpp"

namespace tensorbus::detail {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

class HeapSegment final : public Segment {
 public:
  explicit HeapSegment(std::vector<std::byte>& bytes) : Segment({}, bytes.data(), bytes.size()) {}
  int descriptor() const override { return -1; }
};

class Received final : public Contents {
  bool is_publishable() const override { return false; }
  void recycle() noexcept override {}
};

// One message is used again, as a reader's are, so that what an input leaves behind meets the next.
void read_message(std::string_view bytes) {
  static std::vector<std::byte> payload(4096);
  static std::vector<std::byte> sink(payload.size());
  static const std::shared_ptr<Segment> segment = std::make_shared<HeapSegment>(payload);
  static Received message;
  message.segments.clear();
  Envelope envelope;
  envelope.read(bytes);
  envelope.open(message, 0);
  require(is_text(message.frame_id) && message.names.size() == message.views.size());
  for (std::size_t i = 0; i < envelope.places.size(); ++i) {
    envelope.place_next(message, segment);
    const TensorView& view = message.views[i];
    require(view.readonly() && view.dtype().is_valid() && is_text(message.names[i]));
    std::memcpy(sink.data(), view.data(), view.nbytes());
  }
}

// Honest steps of both ends, between which the peer writes anything anywhere.
void run_ring(FuzzedDataProvider& input) {
  const RingShape shape{input.ConsumeIntegralInRange<std::size_t>(1, 3),
                        input.ConsumeIntegralInRange<std::size_t>(1, 3)};
  const std::unique_ptr<std::byte, decltype(&std::free)> memory(
      static_cast<std::byte*>(std::aligned_alloc(128, shape.bytes())), std::free);
  std::memset(memory.get(), 0, shape.bytes());
  RingWriter writer(memory.get(), shape);
  RingReader reader(memory.get(), shape);
  const std::size_t entry_bytes = RingShape{2, 1}.bytes() - RingShape{1, 1}.bytes();
  const std::size_t header_bytes = shape.bytes() - shape.depth * entry_bytes;
  while (input.remaining_bytes() > 0) {
    switch (input.ConsumeIntegralInRange(0, 4)) {
      case 0: {
        // Aimed at the header or the front of an entry, where the words that steer are.
        const std::size_t at =
            input.ConsumeIntegralInRange<std::size_t>(0, shape.depth - 1) * entry_bytes +
            input.ConsumeIntegralInRange<std::size_t>(0, header_bytes / 8 + 4) * 8;
        const auto word =
            input.ConsumeIntegral<std::uint64_t>() >> input.ConsumeIntegralInRange(0, 63);
        std::memcpy(memory.get() + at, &word, sizeof word);
        break;
      }
      case 1:
        require(writer.drop(0).value_or(0) < shape.tickets());
        writer.count_offered();
        std::ignore = writer.push(input.ConsumeIntegralInRange<Ticket>(0, shape.tickets() - 1), 0,
                                  input.ConsumeRandomLengthString(256));
        break;
      case 2:
        if (const auto taken = reader.look(); taken && reader.take(*taken)) {
          require(taken->ticket < shape.tickets());
          reader.give_back(taken->ticket);
          read_message(taken->envelope);
        }
        break;
      case 3:
        require(writer.drop(shape.depth - 1).value_or(0) < shape.tickets());
        writer.pop_returned();
        break;
      default:
        require(writer.queued() <= shape.depth && reader.queued() <= shape.depth);
    }
  }
}

void read_name(std::string_view bytes) {
  const auto name = PeerName::parse(bytes);
  if (!name || name->version != protocol_version) return;
  require(name->ring.bytes() < std::size_t{1} << 30);
  require(PeerName::parse(name->file_name())->file_name() == name->file_name());
}

template <class Info>
void read_answer(std::string_view bytes) {
  Info info;
  read_status(bytes, info);
  require(is_text(info.process.name));
}

}  // namespace
}  // namespace tensorbus::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tensorbus;
  using namespace tensorbus::detail;
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data + 1), size - 1);
  FuzzedDataProvider input(data + 1, size - 1);
  const std::array<std::function<void()>, 7> readers{
      [&] { read_message(bytes); },
      [&] { run_ring(input); },
      [&] { read_name(bytes); },
      [&] { read_control(write_control(read_control(bytes))); },
      [&] { read_refusal(bytes); },
      [&] { read_answer<PublisherInfo>(bytes); },
      [&] { read_answer<SubscriberInfo>(bytes); }};
  try {
    readers[data[0] % readers.size()]();
  } catch (const Malformed&) {
    return 0;
  }
  return 0;
}
