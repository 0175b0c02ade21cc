#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tensorbus/error.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus::ros {

/// The type cannot hold this message. The next one may fit.
class EncodeError : public Error {
 public:
  using Error::Error;
};

/// A serialised message in pieces, of which the large ones are the tensors' own memory. It holds a
/// share of those tensors, so it may outlive the sample, and be moved.
class Encoded {
 public:
  Encoded(Encoded&&) = default;
  Encoded& operator=(Encoded&&) = default;

  /// The whole message, with its encapsulation.
  std::size_t size() const { return size_; }
  const std::vector<std::span<const std::byte>>& pieces() const { return pieces_; }
  /// The one copy. `destination` has room for `size()` bytes.
  void write_to(std::byte* destination) const { write_to({destination, size_}, 0); }
  /// The bytes from `offset` on, as many as `destination` holds; zeros past the end.
  void write_to(std::span<std::byte> destination, std::size_t offset) const;

 private:
  friend class CdrWriter;
  Encoded() = default;

  std::vector<std::byte> fields_;
  std::vector<Tensor> payloads_;
  std::vector<std::span<const std::byte>> pieces_;
  std::size_t size_ = 0;
};

/// Writes the fields of an XCDR1 message in turn.
class CdrWriter {
 public:
  explicit CdrWriter(bool big_endian = false);

  /// The type must be named, so that no field gets its width by accident.
  template <class T>
  void put(std::type_identity_t<T> value) {
    put_scalar(&value, sizeof value);
  }
  void string(std::string_view text);
  /// An `int64[]`.
  void dims(const Dims& values);
  /// Bytes as they are, with no length before them: a `uint8[N]`.
  void raw(std::span<const std::byte> bytes);
  /// A contiguous host tensor as a `uint8[]`, without a copy. Throws `EncodeError` from 4 GiB on.
  void payload(const Tensor& tensor);

  /// `padded` fills up to a multiple of four bytes, and says so in the encapsulation.
  Encoded finish(bool padded = false) &&;

 private:
  void put_scalar(const void* value, std::size_t size);
  std::size_t align(std::size_t alignment);

  Encoded message_;
  std::vector<std::size_t> payload_places_;  // Where each goes between the fields.
  std::size_t payload_bytes_ = 0;
  bool big_endian_;
};

}  // namespace tensorbus::ros
