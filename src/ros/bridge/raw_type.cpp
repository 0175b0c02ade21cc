#include "ros/bridge/raw_type.hpp"

#include <dds/ddsi/ddsi_serdata.h>
#include <dds/ddsi/q_protocol.h>
#include <dds/ddsi/q_radmin.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tensor/text.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::bridge {
namespace {

struct Data : ddsi_serdata {
  Tensor memory;
  std::span<std::byte> bytes;
  std::uint64_t sequence = 0;
};

const Data& data_of(const ddsi_serdata* data) { return *static_cast<const Data*>(data); }

std::unique_ptr<Data> make_empty(const ddsi_sertype* type, ddsi_serdata_kind kind) {
  auto data = std::make_unique<Data>();
  ddsi_serdata_init(data.get(), type, kind);
  return data;
}

// A message's payload comes last, and a frame's size is nearly always a multiple of `alignment`. So
// with the message's end aligned, its payload can be published where it lies.
std::unique_ptr<Data> make_data(const ddsi_sertype* type, ddsi_serdata_kind kind,
                                std::size_t size) {
  constexpr std::size_t padding = 3;  // Cyclone reads whole words.
  const std::size_t lead = (alignment - size % alignment) % alignment;
  auto data = make_empty(type, kind);
  data->memory = allocate({static_cast<std::int64_t>(lead + size + padding)}, dtypes::uint8);
  std::byte* const first = static_cast<std::byte*>(data->memory.mutable_data()) + lead;
  std::fill_n(first + size, padding, std::byte{0});
  data->bytes = {first, size};
  return data;
}

/// No exception may pass through Cyclone, which takes null for a sample that cannot be had.
template <class Make>
ddsi_serdata* or_null(Make make) noexcept {
  try {
    return make().release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

// Cyclone has put the submessage's header in this machine's byte order.
std::uint64_t sequence_of(const nn_rdata& fragment) {
  Data_DataFrag_common_t header;
  std::memcpy(&header, NN_RMSG_PAYLOADOFF(fragment.rmsg, NN_RDATA_SUBMSG_OFF(&fragment)),
              sizeof header);
  return static_cast<std::uint64_t>(header.writerSN.high) << 32 | header.writerSN.low;
}

ddsi_serdata* from_fragments(const ddsi_sertype* type, ddsi_serdata_kind kind,
                             const nn_rdata* fragment, std::size_t size) {
  return or_null([&] {
    auto data = make_data(type, kind, size);
    data->sequence = sequence_of(*fragment);
    std::size_t filled = 0;
    // Fragments come in order, but may overlap.
    for (; fragment && fragment->min <= filled; fragment = fragment->nextfrag) {
      const std::size_t end = std::min<std::size_t>(fragment->maxp1, size);
      if (end <= filled) continue;
      const auto* payload = NN_RMSG_PAYLOADOFF(fragment->rmsg, NN_RDATA_PAYLOAD_OFF(fragment));
      std::memcpy(&data->bytes[filled], payload + (filled - fragment->min), end - filled);
      filled = end;
    }
    data->bytes = data->bytes.first(filled);
    return data;
  });
}

ddsi_serdata* from_pieces(const ddsi_sertype* type, ddsi_serdata_kind kind,
                          ddsrt_msg_iovlen_t count, const ddsrt_iovec_t* pieces, std::size_t size) {
  return or_null([&] {
    auto data = make_data(type, kind, size);
    std::size_t filled = 0;
    for (const ddsrt_iovec_t& piece : std::span(pieces, count)) {
      const std::size_t length = std::min(piece.iov_len, size - filled);
      std::memcpy(data->bytes.data() + filled, piece.iov_base, length);
      filled += length;
    }
    data->bytes = data->bytes.first(filled);
    return data;
  });
}

// ROS 2 types have no key, so every key is the same: an encapsulation and nothing else.
ddsi_serdata* make_key(const ddsi_sertype* type) {
  return or_null([&] {
    static std::array encapsulation{std::byte{0}, std::byte{1}, std::byte{0}, std::byte{0}};
    auto key = make_empty(type, SDK_KEY);
    key->bytes = encapsulation;
    return key;
  });
}

constexpr ddsi_serdata_ops data_operations{
    .eqkey = [](const ddsi_serdata*, const ddsi_serdata*) { return true; },
    .get_size =
        [](const ddsi_serdata* data) {
          return static_cast<std::uint32_t>(data_of(data).bytes.size());
        },
    .from_ser = from_fragments,
    .from_ser_iov = from_pieces,
    .from_keyhash = [](const ddsi_sertype* type, const ddsi_keyhash*) { return make_key(type); },
    .from_sample = [](const ddsi_sertype* type, ddsi_serdata_kind kind,
                      const void*) { return kind == SDK_KEY ? make_key(type) : nullptr; },
    .to_ser =
        [](const ddsi_serdata* data, std::size_t offset, std::size_t size, void* destination) {
          std::memcpy(destination, data_of(data).bytes.data() + offset, size);
        },
    .to_ser_ref =
        [](const ddsi_serdata* data, std::size_t offset, std::size_t size, ddsrt_iovec_t* piece) {
          *piece = {data_of(data).bytes.data() + offset, size};
          return ddsi_serdata_ref(data);
        },
    .to_ser_unref = [](ddsi_serdata* data, const ddsrt_iovec_t*) { ddsi_serdata_unref(data); },
    .to_sample = [](const ddsi_serdata*, void*, void**, void*) { return false; },
    .to_untyped =
        [](const ddsi_serdata* data) {
          ddsi_serdata* key = make_key(data->type);
          if (key) key->type = nullptr;  // It may outlive the topic.
          return key;
        },
    .untyped_to_sample = [](const ddsi_sertype*, const ddsi_serdata*, void*, void**,
                            void*) { return true; },
    .free = [](ddsi_serdata* data) { delete static_cast<Data*>(data); },
    .print =
        [](const ddsi_sertype*, const ddsi_serdata*, char* text, std::size_t) {
          *text = 0;
          return std::size_t{0};
        },
    .get_keyhash = [](const ddsi_serdata*, ddsi_keyhash* hash, bool) { *hash = {}; },
};

void free_type(ddsi_sertype* type) {
  ddsi_sertype_fini(type);
  delete type;
}

// There are no samples in the language's own form, so there is nothing to clear, make or free.
constexpr ddsi_sertype_ops type_operations{
    .version = ddsi_sertype_v0,
    .free = free_type,
    .zero_samples = [](const ddsi_sertype*, void*, std::size_t) {},
    .realloc_samples = [](void** samples, const ddsi_sertype*, void*, std::size_t,
                          std::size_t count) { std::fill_n(samples, count, nullptr); },
    .free_samples = [](const ddsi_sertype*, void**, std::size_t, dds_free_op_t) {},
    .equal = [](const ddsi_sertype*, const ddsi_sertype*) { return true; },
    .hash = [](const ddsi_sertype*) { return std::uint32_t{0}; },
};

}  // namespace

RawSample::RawSample(const ddsi_sertype* type, std::size_t size)
    : data_(make_data(type, SDK_DATA, size).release()) {}

void RawSample::Unref::operator()(ddsi_serdata* data) const { ddsi_serdata_unref(data); }

std::span<std::byte> RawSample::bytes() const { return data_of(data_.get()).bytes; }
const Ref<Storage>& RawSample::storage() const { return data_of(data_.get()).memory.storage(); }
std::uint64_t RawSample::sequence() const { return data_of(data_.get()).sequence; }

RawTopic::RawTopic(dds_entity_t participant, const std::string& name, const std::string& type_name)
    : type_(new ddsi_sertype{}) {
  ddsi_sertype_init_flags(type_, type_name.c_str(), &type_operations, &data_operations,
                          DDSI_SERTYPE_FLAG_TOPICKIND_NO_KEY);
  type_->allowed_data_representation = DDS_DATA_REPRESENTATION_FLAG_XCDR1;
  const dds_entity_t topic =
      dds_create_topic_sertype(participant, name.c_str(), &type_, nullptr, nullptr, nullptr);
  if (topic < 0) free_type(type_);
  topic_ = Entity(topic, "make the topic " + detail::quote(name));
}

}  // namespace tensorbus::bridge
