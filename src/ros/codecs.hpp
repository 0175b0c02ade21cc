#pragma once

// What `decode` and `encode` are made of: a reader and a writer for each type, and what they share.

#include <cstdint>

#include "ros/decode.hpp"
#include "ros/encode.hpp"

namespace tensorbus::ros {

void read_image(CdrReader& in, Decoded& out);
void read_point_cloud(CdrReader& in, Decoded& out);
void read_tensor(CdrReader& in, Decoded& out);
void read_tensors(CdrReader& in, Decoded& out);

void write_image(CdrWriter& out, const Sample& sample, bool bgr);
void write_point_cloud(CdrWriter& out, const Sample& sample);
void write_tensor(CdrWriter& out, const Sample& sample);
void write_tensors(CdrWriter& out, const Sample& sample);
void write_detections(CdrWriter& out, const Sample& sample);

/// Whether a user would take the sample for that type. If so, its writer takes it too.
bool looks_like_image(const Sample& sample);
bool looks_like_point_cloud(const Sample& sample);
bool looks_like_detections(const Sample& sample);

/// A stamp as `builtin_interfaces/Time` has it, and the spans of 2^32 seconds that it leaves out.
struct Time {
  Time() = default;
  explicit Time(std::int64_t stamp_ns);
  /// Throws `DecodeError` beyond 63 bits.
  std::int64_t stamp_ns() const;

  std::int32_t sec = 0;
  std::uint32_t nanosec = 0;
  std::int8_t era = 0;
};

/// Reads a `std_msgs/Header` into `out`.
Time read_header(CdrReader& in, Decoded& out);
/// Throws `EncodeError` for a stamp of another era than 0.
void write_header(CdrWriter& out, const Sample& sample);
void write_header(CdrWriter& out, Time time, std::string_view frame_id);

/// A source of `Decoded`: scalars of `width` bytes, laid out from `offset` with strides in bytes.
/// Big-endian ones are listed backwards, so that the one copy swaps them.
/// Throws `DecodeError` unless all of them lie in `data`.
TensorView scalars_in(Bytes data, std::uint64_t offset, Dims shape, Dims strides,
                      std::int64_t width, bool big_endian);

/// Throws `EncodeError`: the type takes `wanted`, but the sample has other tensors.
[[noreturn]] void refuse(Type type, std::string_view wanted, const Sample& sample);

/// Null if the sample has none of that name.
const Tensor* find_tensor(const Sample& sample, std::string_view name);

}  // namespace tensorbus::ros
