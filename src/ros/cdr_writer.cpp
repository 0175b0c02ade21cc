#include "ros/cdr_writer.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "tensor/text.hpp"

namespace tensorbus::ros {
namespace {

constexpr std::size_t encapsulation_bytes = 4;

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), tensor.nbytes()};
}

}  // namespace

void Encoded::write_to(std::span<std::byte> destination, std::size_t offset) const {
  for (const std::span<const std::byte> piece : pieces_) {
    const std::size_t skipped = std::min(offset, piece.size());
    const std::size_t count = std::min(piece.size() - skipped, destination.size());
    if (count > 0) std::memcpy(destination.data(), piece.data() + skipped, count);
    offset -= skipped;
    destination = destination.subspan(count);
  }
  std::ranges::fill(destination, std::byte{0});
}

CdrWriter::CdrWriter(bool big_endian) : big_endian_(big_endian) {
  message_.fields_.reserve(256);
  message_.fields_.resize(encapsulation_bytes);
  message_.fields_[1] = big_endian ? std::byte{0} : std::byte{1};
}

std::size_t CdrWriter::align(std::size_t alignment) {
  const std::size_t at = message_.fields_.size() - encapsulation_bytes + payload_bytes_;
  const std::size_t gap = (alignment - at % alignment) % alignment;
  message_.fields_.resize(message_.fields_.size() + gap);
  return gap;
}

void CdrWriter::raw(std::span<const std::byte> bytes) {
  message_.fields_.insert(message_.fields_.end(), bytes.begin(), bytes.end());
}

void CdrWriter::put_scalar(const void* value, std::size_t size) {
  align(size);
  raw({static_cast<const std::byte*>(value), size});
  if (big_endian_) std::ranges::reverse(std::span(message_.fields_).last(size));
}

void CdrWriter::string(std::string_view text) {
  put<std::uint32_t>(text.size() + 1);
  raw(std::as_bytes(std::span(text)));
  put<std::uint8_t>(0);
}

void CdrWriter::dims(const Dims& values) {
  put<std::uint32_t>(values.size());
  for (const std::int64_t value : values) put<std::int64_t>(value);
}

void CdrWriter::payload(const Tensor& tensor) {
  if (tensor.nbytes() > std::numeric_limits<std::uint32_t>::max()) {
    detail::fail<EncodeError>("an array of ROS 2 holds less than 4 GiB, but ", tensor, " has ",
                              detail::format_bytes(tensor.nbytes()));
  }
  put<std::uint32_t>(tensor.nbytes());
  if (tensor.nbytes() == 0) return;
  payload_places_.push_back(message_.fields_.size());
  message_.payloads_.push_back(tensor);
  payload_bytes_ += tensor.nbytes();
}

Encoded CdrWriter::finish(bool padded) && {
  if (padded) {
    const std::size_t gap = align(4);
    message_.fields_[3] = static_cast<std::byte>(gap);
  }
  const std::span<const std::byte> fields = message_.fields_;
  message_.pieces_.reserve(2 * payload_places_.size() + 1);
  std::size_t done = 0;
  for (std::size_t index = 0; index < payload_places_.size(); ++index) {
    message_.pieces_.push_back(fields.subspan(done, payload_places_[index] - done));
    message_.pieces_.push_back(bytes_of(message_.payloads_[index]));
    done = payload_places_[index];
  }
  if (done < fields.size()) message_.pieces_.push_back(fields.subspan(done));
  message_.size_ = fields.size() + payload_bytes_;
  return std::move(message_);
}

}  // namespace tensorbus::ros
