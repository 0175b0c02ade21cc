#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tensorbus::mcap {

/// Bytes that are not initialised, so that those never written take no memory.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size)
      : data_(std::make_unique_for_overwrite<std::byte[]>(size)), size_(size) {}

  std::span<std::byte> bytes() const { return {data_.get(), size_}; }
  std::size_t size() const { return size_; }

 private:
  std::unique_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
};

}  // namespace tensorbus::mcap
