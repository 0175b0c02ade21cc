#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorbus/tensor.hpp"

namespace tensorbus::detail {

/// A tensor that a message is to have. With `existing`, it needs no new memory.
struct Wanted {
  std::string_view name;
  const Dims* shape = nullptr;
  DType dtype;
  const Tensor* existing = nullptr;
};

/// The names, dtypes and shapes of a message's tensors. A topic's messages are mostly alike, so one
/// that is used again checks and builds all this only when it has changed.
class Description {
 public:
  /// With writable views. Throws `ArgumentError`.
  void describe(std::span<const Wanted> tensors);
  void describe_like(const Description& other);
  /// From a peer's `encoded`, with read-only views. Throws `Malformed`.
  void read(std::string_view bytes);

  std::string_view encoded() const { return encoded_; }
  std::size_t bytes() const { return bytes_; }
  /// What the tensors take of a pool.
  std::size_t slot_bytes() const { return slot_bytes_; }

  std::vector<std::string> names;
  /// Contiguous. Each points nowhere, or to an earlier message, until it is moved to its memory.
  std::vector<TensorView> views;

 private:
  bool matches(std::span<const Wanted> tensors) const;
  void start_over(std::size_t count);
  void add(std::string_view name, const Dims& shape, DType dtype);

  std::string encoded_;  // Empty unless all the rest is whole.
  std::size_t bytes_ = 0;
  std::size_t slot_bytes_ = 0;
};

}  // namespace tensorbus::detail
