#include "ros/cdr_reader.hpp"

#include "tensor/text.hpp"

namespace tensorbus::ros {

using detail::fail;

CdrReader::CdrReader(Bytes message) {
  if (message.size() < 4) {
    fail<DecodeError>("the message has ", message.size(), " bytes, too few for CDR");
  }
  const int kind = std::to_integer<int>(message[0]) << 8 | std::to_integer<int>(message[1]);
  if (kind > 1) {
    fail<DecodeError>("the message's encapsulation is ", kind, ", not plain XCDR1 (0 or 1)");
  }
  big_endian_ = kind == 0;
  body_ = message.subspan(4);
}

Bytes CdrReader::take(std::size_t size, std::size_t alignment, const char* field) {
  const std::size_t start = (at_ + alignment - 1) / alignment * alignment;
  if (start > body_.size() || size > body_.size() - start) {
    fail<DecodeError>("the message is cut off: its ", field, " needs ", size, " bytes, but ",
                      body_.size() - std::min(start, body_.size()), " are left");
  }
  at_ = start + size;
  return body_.subspan(start, size);
}

Bytes CdrReader::bytes(const char* field) { return take(get<std::uint32_t>(field), 1, field); }

std::string_view CdrReader::string(const char* field) {
  const Bytes text = bytes(field);
  if (text.empty()) return {};  // Some writers give an empty string no terminator.
  if (text.back() != std::byte{0}) fail<DecodeError>("the ", field, " does not end with a NUL");
  return {reinterpret_cast<const char*>(text.data()), text.size() - 1};
}

std::size_t CdrReader::length(const char* field, std::size_t limit) {
  const std::size_t count = get<std::uint32_t>(field);
  if (count > limit) {
    fail<DecodeError>("'", field, "' has ", count, " elements, but at most ", limit, " are taken");
  }
  return count;
}

Dims CdrReader::dims(const char* field) {
  Dims values;
  values.resize(length(field, max_rank));
  for (std::int64_t& value : values) value = get<std::int64_t>(field);
  return values;
}

}  // namespace tensorbus::ros
