#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <vector>

#include "tensorbus/export.hpp"

namespace tensorbus {

/// As in NumPy.
inline constexpr std::size_t max_rank = 64;

/// A shape or its strides. Up to eight values are stored inline, with no allocation.
class TENSORBUS_API Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<std::int64_t>& values) : Dims(std::span(values)) {}
  Dims(std::span<const std::int64_t> values) : size_(values.size()) {
    if (size_ > inline_size) spill(size_);
    if (spilled_) std::copy(values.begin(), values.end(), spilled_);
    // A loop of fixed length is unrolled, where any other would become a call of memcpy.
    for (std::size_t axis = 0; axis < inline_size && axis < values.size(); ++axis) {
      inline_[axis] = values[axis];
    }
  }
  Dims(const Dims& other) : inline_(other.inline_) { take_size_of(other); }
  Dims& operator=(const Dims& other) {
    if (this != &other) {
      inline_ = other.inline_;
      take_size_of(other);
    }
    return *this;
  }
  ~Dims() { delete[] spilled_; }

  /// New values are 0. Throws `ArgumentError` past `max_rank`.
  void resize(std::size_t size) {
    if (size > inline_size) spill(size);
    for (std::size_t axis = size_; axis < size; ++axis) data()[axis] = 0;
    size_ = size;
  }
  void push_back(std::int64_t value) {
    resize(size_ + 1);
    data()[size_ - 1] = value;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* data() { return spilled_ ? spilled_ : inline_.data(); }
  const std::int64_t* data() const { return spilled_ ? spilled_ : inline_.data(); }
  std::int64_t& operator[](std::size_t axis) { return data()[axis]; }
  std::int64_t operator[](std::size_t axis) const { return data()[axis]; }
  iterator begin() { return data(); }
  iterator end() { return data() + size_; }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size_; }

  friend bool operator==(const Dims& a, const Dims& b) {
    // With a predicate this stays a short loop, rather than a call of memcmp.
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::equal_to());
  }

 private:
  static constexpr std::size_t inline_size = 8;

  void spill(std::size_t size);
  void copy_spilled(const Dims& other);
  void take_size_of(const Dims& other) {
    if (spilled_ || other.spilled_) copy_spilled(other);
    size_ = other.size_;
  }

  std::size_t size_ = 0;
  std::int64_t* spilled_ =
      nullptr;  // Room for `max_rank` values, once more than eight were needed.
  std::array<std::int64_t, inline_size> inline_{};
};

/// Prints as "[1, 3, 224, 224]".
TENSORBUS_API std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace tensorbus
