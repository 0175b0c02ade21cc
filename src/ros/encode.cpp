#include "ros/encode.hpp"

#include <algorithm>

#include "ros/codecs.hpp"
#include "tensor/text.hpp"

namespace tensorbus::ros {

using detail::concat;
using detail::fail;

Sample::Sample(const Message& message)
    : stamp_ns(message.stamp_ns()), frame_id(message.frame_id()), sequence(message.sequence()) {
  tensors.reserve(message.size());
  for (std::size_t index = 0; index < message.size(); ++index) {
    tensors.push_back({message.names()[index], message.at(index)});
  }
}

Time::Time(std::int64_t stamp_ns) {
  constexpr std::int64_t second = 1'000'000'000;
  const std::int64_t rest = stamp_ns % second;
  const std::int64_t seconds = stamp_ns / second - (rest < 0 ? 1 : 0);
  nanosec = static_cast<std::uint32_t>(rest < 0 ? rest + second : rest);
  sec = static_cast<std::int32_t>(seconds);
  era = static_cast<std::int8_t>((seconds - sec) >> 32);
}

void write_header(CdrWriter& out, Time time, std::string_view frame_id) {
  out.put<std::int32_t>(time.sec);
  out.put<std::uint32_t>(time.nanosec);
  out.string(frame_id);
}

void write_header(CdrWriter& out, const Sample& sample) {
  const Time time(sample.stamp_ns);
  if (time.era != 0) {
    fail<EncodeError>("a header of ROS 2 holds the stamps from 1901 to 2038, but not ",
                      sample.stamp_ns, " ns");
  }
  write_header(out, time, sample.frame_id);
}

void refuse(Type type, std::string_view wanted, const Sample& sample) {
  constexpr std::size_t shown = 6;
  std::string got;
  for (std::size_t index = 0; index < std::min(sample.tensors.size(), shown); ++index) {
    const auto& [name, tensor] = sample.tensors[index];
    got += concat(index > 0 ? ", " : "", detail::quote(name), ' ', tensor.dtype(), ' ',
                  tensor.shape());
  }
  fail<EncodeError>(info(type).name, " takes ", wanted, ", but the message has ", got,
                    sample.tensors.size() > shown ? ", ..." : "");
}

const Tensor* find_tensor(const Sample& sample, std::string_view name) {
  const auto found = std::ranges::find(sample.tensors, name, &NamedTensor::name);
  return found == sample.tensors.end() ? nullptr : &found->tensor;
}

Encoded encode(Type type, const Sample& sample, const EncodeOptions& options) {
  if (sample.tensors.empty()) fail<EncodeError>("a message needs at least one tensor");
  for (const auto& [name, tensor] : sample.tensors) {
    if (!tensor.device().is_cpu() || !tensor.is_contiguous()) {
      fail<EncodeError>(detail::quote(name), " must be contiguous and on the host: it is ", tensor);
    }
  }
  CdrWriter out(options.big_endian);
  switch (type) {
    case Type::image:
      write_image(out, sample, options.bgr);
      break;
    case Type::point_cloud:
      write_point_cloud(out, sample);
      break;
    case Type::tensor:
      write_tensor(out, sample);
      break;
    case Type::tensors:
      write_tensors(out, sample);
      break;
    case Type::detections:
      write_detections(out, sample);
      break;
    case Type::compressed_image:
      fail<EncodeError>(info(type).name, " is only read, not written");
  }
  return std::move(out).finish(options.padded);
}

Type natural_type(const Sample& sample) {
  if (sample.tensors.empty() || Time(sample.stamp_ns).era != 0) return Type::tensors;
  if (looks_like_point_cloud(sample)) return Type::point_cloud;
  if (looks_like_image(sample)) return Type::image;
  return looks_like_detections(sample) ? Type::detections : Type::tensors;
}

Type natural_type(std::span<const TensorSpec> tensors) {
  constexpr std::byte never_read{};
  Sample sample;
  for (const auto& [name, shape, dtype] : tensors) {
    sample.tensors.push_back({name, Tensor(TensorView(&never_read, shape, dtype))});
  }
  return natural_type(sample);
}

}  // namespace tensorbus::ros
