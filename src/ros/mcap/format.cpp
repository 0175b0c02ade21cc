#include "ros/mcap/format.hpp"

#include <zlib.h>

namespace tensorbus::mcap {

std::uint32_t crc32(std::uint32_t crc, Bytes bytes) {
  if (bytes.empty()) return crc;  // For a null pointer zlib would start again.
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

FieldWriter& FieldWriter::raw(Bytes bytes) {
  bytes_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return *this;
}

FieldWriter& FieldWriter::map(const Metadata& metadata) {
  FieldWriter entries;
  for (const auto& [key, value] : metadata) entries.string(key).string(value);
  return sized(entries.bytes());
}

FieldWriter& FieldWriter::record(Op op, const FieldWriter& fields, std::size_t more) {
  return put<Op>(op).put<std::uint64_t>(fields.size() + more).raw(fields.bytes());
}

Bytes FieldReader::raw(std::uint64_t size) {
  if (size > rest_.size()) throw Damaged("a field is longer than its record");
  const Bytes taken = rest_.first(size);
  rest_ = rest_.subspan(size);
  return taken;
}

std::string_view FieldReader::string() {
  const Bytes text = raw(get<std::uint32_t>());
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

Metadata FieldReader::map() {
  Metadata metadata;
  for (FieldReader entries(raw(get<std::uint32_t>())); !entries.rest().empty();) {
    const std::string_view key = entries.string();
    metadata.emplace(key, entries.string());
  }
  return metadata;
}

}  // namespace tensorbus::mcap
