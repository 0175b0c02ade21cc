// A libFuzzer target for ROS 2 messages. The first byte chooses the type.
// Decoding may throw `DecodeError`, and encoding `EncodeError`; anything else is a finding. So is a
// message that a recording would not give back as it was.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "ros/recording.hpp"
#include "ros/samples.hpp"

namespace tensorbus::ros {
namespace {

constexpr std::size_t type_count = static_cast<std::size_t>(Type::compressed_image) + 1;

void require(bool holds) {
  if (!holds) std::abort();
}

bool is_same(const NamedTensor& a, const NamedTensor& b) {
  return a.name == b.name && a.tensor.dtype() == b.tensor.dtype() &&
         a.tensor.shape() == b.tensor.shape() &&
         std::memcmp(a.tensor.data(), b.tensor.data(), a.tensor.nbytes()) == 0;
}

void check_recorded(const Sample& sample, bool big_endian) {
  const Form form = Form::of(sample);
  const auto bytes = to_bytes(encode(form.type, sample, {.big_endian = big_endian}));
  const Sample again = to_sample(form.restore(bytes));
  require(again.stamp_ns == sample.stamp_ns && again.frame_id == sample.frame_id);
  require(std::ranges::equal(again.tensors, sample.tensors, is_same));
}

void check_encoded(Type type, const Sample& sample) {
  try {
    const auto bytes = to_bytes(encode(type, sample, {.padded = true}));
    require(bytes.size() % 4 == 0);
    if (type != Type::detections) to_sample(decode(type, bytes));
  } catch (const EncodeError&) {
    require(type != natural_type(sample));
  }
}

void check(Type type, Bytes message) {
  Decoded decoded;
  try {
    if (type == Type::compressed_image) {
      const CompressedImage image = read_compressed_image(message);
      require(std::to_address(image.data.end()) <= std::to_address(message.end()));
      return;
    }
    decoded = decode(type, message);
  } catch (const DecodeError&) {
    return;
  }
  const auto is_slow = [](const TensorSpec& spec) {
    return byte_count(spec.shape, spec.dtype) > 65536;
  };
  if (std::ranges::any_of(decoded.specs, is_slow)) return;
  const Sample sample = to_sample(decoded);
  check_recorded(sample, message.size() % 2 == 0);
  check_encoded(static_cast<Type>(message.size() % type_count), sample);
}

}  // namespace
}  // namespace tensorbus::ros

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tensorbus::ros;
  if (size == 0) return 0;
  check(static_cast<Type>(data[0] % type_count), std::as_bytes(std::span(data, size)).subspan(1));
  return 0;
}
