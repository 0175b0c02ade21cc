#pragma once

#include <memory>

#include "ros/decode.hpp"
#include "ros/encode.hpp"
#include "tensorbus/layout.hpp"

namespace tensorbus::ros {

/// In memory of exactly its size, so that a sanitizer sees any access past it.
inline Tensor heap_tensor(const Dims& shape, DType dtype) {
  auto memory = std::make_unique<std::byte[]>(byte_count(shape, dtype));
  const TensorView view(memory.get(), shape, dtype);
  return Tensor(view, keep_alive(std::move(memory)));
}

inline Sample to_sample(const Decoded& decoded) {
  Sample sample;
  sample.stamp_ns = decoded.stamp_ns.value_or(0);
  sample.frame_id = decoded.frame_id;
  sample.sequence = decoded.sequence.value_or(0);
  for (const auto& [name, shape, dtype] : decoded.specs) {
    const Tensor tensor = heap_tensor(shape, dtype);
    decoded.copy_to(sample.tensors.size(), tensor);
    sample.tensors.push_back({name, tensor});
  }
  return sample;
}

inline std::vector<std::byte> to_bytes(const Encoded& encoded) {
  std::vector<std::byte> bytes(encoded.size());
  encoded.write_to(bytes.data());
  return bytes;
}

}  // namespace tensorbus::ros
