#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensorbus/export.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus {

/// What the bus refuses, with `ArgumentError`. The rank is limited by `max_rank`.
namespace limits {
inline constexpr std::size_t topic_bytes = 200;
inline constexpr std::size_t name_bytes = 255;  // Of a tensor's name, and of `frame_id`.
inline constexpr std::size_t tensors = 256;
inline constexpr std::size_t description_bytes = 32000;  // A message's names and shapes together.
inline constexpr std::size_t depth = 4096;
inline constexpr std::size_t held = 65536;
}  // namespace limits

/// The name of a tensor that was sent alone, without one.
inline constexpr std::string_view default_tensor_name = "tensor";

namespace detail {
class Contents;
/// Marks a constructor that is for the library alone.
struct Internal {};
}  // namespace detail

/// One or more named tensors. Copies of a message, and its tensors, share its memory, which is not
/// reused while any of them lives.
class TENSORBUS_API Message {
 public:
  Message(detail::Internal /*tag*/, Ref<Storage> contents) : contents_(std::move(contents)) {}

  /// Counts a publisher's messages from 0. A loan gets its number when it is published.
  std::uint64_t sequence() const;
  /// What the publisher gave; by default, the system time of publishing, in ns since 1970.
  std::int64_t stamp_ns() const;
  const std::string& frame_id() const;

  std::size_t size() const { return names().size(); }
  std::span<const std::string> names() const;
  /// The only tensor. Throws `ArgumentError` if there are several.
  Tensor tensor() const;
  /// These throw `ArgumentError` if there is no such tensor.
  Tensor at(std::size_t index) const;
  Tensor operator[](std::string_view name) const;

 protected:
  detail::Contents& contents() const;

 private:
  Ref<Storage> contents_;
};

}  // namespace tensorbus
