#pragma once

// The records of MCAP (https://mcap.dev/spec), and how their fields are serialised.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "tensorbus/error.hpp"

namespace tensorbus::mcap {

using Bytes = std::span<const std::byte>;
using Metadata = std::map<std::string, std::string, std::less<>>;

inline constexpr std::string_view magic = "\x89MCAP0\r\n";
/// A record starts with its opcode and the length of the rest.
inline constexpr std::size_t prefix_bytes = 9;
/// A message's channel, sequence, log time and publish time come before its data.
inline constexpr std::size_t message_field_bytes = 22;
inline constexpr std::size_t footer_bytes = prefix_bytes + 20;
/// The most that a chunk may hold, uncompressed, in a file that is written or read.
inline constexpr std::size_t max_chunk_bytes = std::size_t{2} << 30;

enum class Op : std::uint8_t {
  invalid = 0x00,
  header = 0x01,
  footer = 0x02,
  schema = 0x03,
  channel = 0x04,
  message = 0x05,
  chunk = 0x06,
  message_index = 0x07,
  chunk_index = 0x08,
  statistics = 0x0B,
  metadata = 0x0C,
  metadata_index = 0x0D,
  summary_offset = 0x0E,
  data_end = 0x0F,
};

struct Channel {
  std::string topic;
  std::string type;      // Its schema's name.
  std::string encoding;  // Of its messages: "cdr".
  Metadata metadata;
};

/// One part of a file cannot be read. The others may be sound.
class Damaged : public Error {
 public:
  using Error::Error;
};

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Goes on from `crc`, which is 0 at the start.
std::uint32_t crc32(std::uint32_t crc, Bytes bytes);

class FieldWriter {
 public:
  template <class T>
  FieldWriter& put(std::type_identity_t<T> value) {
    return raw(std::as_bytes(std::span(&value, 1)));
  }
  FieldWriter& raw(Bytes bytes);
  /// After their length, as a string, an array or a map is.
  FieldWriter& sized(Bytes bytes) { return put<std::uint32_t>(bytes.size()).raw(bytes); }
  FieldWriter& string(std::string_view text) { return sized(bytes_of(text)); }
  FieldWriter& map(const Metadata& metadata);
  /// A record with these fields, of which `more` bytes are written later.
  FieldWriter& record(Op op, const FieldWriter& fields, std::size_t more = 0);

  Bytes bytes() const { return bytes_of(bytes_); }
  std::size_t size() const { return bytes_.size(); }
  void clear() { bytes_.clear(); }

 private:
  std::string bytes_;
};

/// Throws `Damaged` for a field that passes the end.
class FieldReader {
 public:
  explicit FieldReader(Bytes bytes) : rest_(bytes) {}

  template <class T>
  T get() {
    T value{};
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }
  Bytes raw(std::uint64_t size);
  std::string_view string();
  Metadata map();
  Bytes rest() const { return rest_; }

 private:
  Bytes rest_;
};

}  // namespace tensorbus::mcap
