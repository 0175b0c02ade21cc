#include "ros/image.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "ros/codecs.hpp"
#include "tensor/text.hpp"

namespace tensorbus::ros {
namespace {

using detail::concat;
using detail::fail;
using detail::quote;

struct Encoding {
  std::string_view name;
  PixelFormat format;
};

using dtypes::uint16;
using dtypes::uint8;

// A tensor that is not named as an encoding gets the first that fits it.
constexpr auto plain_encodings = std::to_array<Encoding>({
    {"rgb8", {uint8, 3}},
    {"rgba8", {uint8, 4}},
    {"mono8", {uint8, 1}},
    {"rgb16", {uint16, 3}},
    {"rgba16", {uint16, 4}},
});

constexpr auto other_encodings = std::to_array<Encoding>({
    {"bgr8", {uint8, 3}},          {"bgra8", {uint8, 4}},         {"bgr16", {uint16, 3}},
    {"bgra16", {uint16, 4}},       {"mono16", {uint16, 1}},       {"bayer_rggb8", {uint8, 1}},
    {"bayer_bggr8", {uint8, 1}},   {"bayer_gbrg8", {uint8, 1}},   {"bayer_grbg8", {uint8, 1}},
    {"bayer_rggb16", {uint16, 1}}, {"bayer_bggr16", {uint16, 1}}, {"bayer_gbrg16", {uint16, 1}},
    {"bayer_grbg16", {uint16, 1}}, {"yuyv", {uint8, 2}},          {"yuv422_yuy2", {uint8, 2}},
    {"uyvy", {uint8, 2}},          {"yuv422", {uint8, 2}},        {"nv12", {uint8, 1, true}},
    {"nv21", {uint8, 1, true}},
});

// OpenCV's types, each followed by its number of channels.
constexpr std::int64_t max_channels = 512;
constexpr auto matrix_types = std::to_array<Encoding>({
    {"8UC", {uint8}},
    {"8SC", {dtypes::int8}},
    {"16UC", {uint16}},
    {"16SC", {dtypes::int16}},
    {"16FC", {dtypes::float16}},
    {"32SC", {dtypes::int32}},
    {"32FC", {dtypes::float32}},
    {"64FC", {dtypes::float64}},
});

std::int64_t channels_of(const Tensor& image) { return image.rank() == 3 ? image.shape()[2] : 1; }

bool has_format(const Tensor& image, const PixelFormat& format) {
  if (image.dtype() != format.dtype || channels_of(image) != format.channels) return false;
  return !format.chroma_rows || (image.shape()[0] % 3 == 0 && image.shape()[1] % 2 == 0);
}

/// Nothing if no encoding holds the sample.
std::optional<std::string> encoding_for(const Sample& sample, bool bgr) {
  if (sample.tensors.size() != 1) return {};
  const auto& [name, image] = sample.tensors.front();
  if (image.rank() != 2 && image.rank() != 3) return {};
  const std::int64_t channels = channels_of(image);
  if (channels < 1 || channels > max_channels) return {};
  constexpr std::int64_t most = std::numeric_limits<std::uint32_t>::max();
  const auto pixel_bytes = channels * static_cast<std::int64_t>(image.dtype().itemsize());
  if (image.shape()[0] > most || image.shape()[1] > most / pixel_bytes) return {};

  if (const auto format = pixel_format(name)) {
    return has_format(image, *format) ? std::optional(name) : std::nullopt;
  }
  for (const auto& [plain, format] : plain_encodings) {
    if (!has_format(image, format)) continue;
    return bgr && channels > 1 ? concat("bgr", plain.substr(3)) : std::string(plain);
  }
  for (const auto& [prefix, format] : matrix_types) {
    if (format.dtype == image.dtype()) return concat(prefix, channels);
  }
  return {};
}

struct Rows {
  std::int64_t count;
  std::int64_t step;
};

/// Drivers describe NV12 in three ways, which the size of the data tells apart.
Rows rows_with_chroma(std::int64_t height, std::int64_t width, std::int64_t step,
                      std::size_t data_bytes) {
  const auto fills_data = [&](std::int64_t rows, std::int64_t row_step) {
    return static_cast<std::uint64_t>(rows) * static_cast<std::uint64_t>(row_step) == data_bytes;
  };
  if (width % 2 == 0 && height % 2 == 0) {
    const std::int64_t rows = height / 2 * 3;
    if (fills_data(rows, step)) return {rows, step};  // As cv_bridge has it.
    if (step == width / 2 * 3 && fills_data(height, step)) return {rows, width};  // size / height
  }
  if (width % 2 == 0 && height % 3 == 0 && fills_data(height, step)) return {height, step};
  fail<DecodeError>("a 4:2:0 image has even sides, and step * height * 3 / 2 bytes, but this is ",
                    width, " x ", height, " with the step ", step, " and ", data_bytes, " bytes");
}

}  // namespace

std::optional<PixelFormat> pixel_format(std::string_view encoding) {
  for (const auto& table :
       {std::span<const Encoding>(plain_encodings), std::span<const Encoding>(other_encodings)}) {
    const auto found = std::ranges::find(table, encoding, &Encoding::name);
    if (found != table.end()) return found->format;
  }
  for (auto [prefix, format] : matrix_types) {
    if (!encoding.starts_with(prefix)) continue;
    if (encoding == prefix) return format;
    const char* end = encoding.data() + encoding.size();
    const auto parsed = std::from_chars(encoding.data() + prefix.size(), end, format.channels);
    if (parsed.ec != std::errc{} || parsed.ptr != end) return {};
    if (format.channels >= 1 && format.channels <= max_channels) return format;
  }
  return {};
}

void read_image(CdrReader& in, Decoded& out) {
  read_header(in, out);
  const std::int64_t height = in.get<std::uint32_t>("height");
  const std::int64_t width = in.get<std::uint32_t>("width");
  const std::string_view encoding = in.string("encoding");
  const bool big_endian = in.get<std::uint8_t>("is_bigendian") != 0;
  const std::int64_t step = in.get<std::uint32_t>("step");
  const Bytes data = in.bytes("data");

  const std::optional<PixelFormat> format = pixel_format(encoding);
  if (!format) {
    fail<DecodeError>("the image's encoding is ", quote(encoding),
                      ", not one such as rgb8, mono16, 32FC1, bayer_rggb8, yuyv or nv12");
  }
  const Rows rows =
      format->chroma_rows ? rows_with_chroma(height, width, step, data.size()) : Rows{height, step};
  const auto scalar = static_cast<std::int64_t>(format->dtype.itemsize());
  const std::int64_t row_scalars = width * format->channels;
  if (rows.step < row_scalars * scalar) {
    fail<DecodeError>("a row of ", width, " pixels of ", encoding, " has ", row_scalars * scalar,
                      " bytes, but the image's step is ", step);
  }
  if (rows.step > 0 && rows.count > static_cast<std::int64_t>(data.size()) / rows.step) {
    fail<DecodeError>("the image has ", rows.count, " rows of ", rows.step, " bytes, but only ",
                      data.size(), " bytes of data");
  }
  Dims shape{rows.count, width};
  if (format->channels > 1) shape.push_back(format->channels);
  out.specs.push_back({std::string(encoding), shape, format->dtype});
  out.sources.push_back(
      {scalars_in(data, 0, {rows.count, row_scalars}, {rows.step, scalar}, scalar, big_endian)});
}

void write_image(CdrWriter& out, const Sample& sample, bool bgr) {
  const std::optional<std::string> encoding = encoding_for(sample, bgr);
  if (!encoding) {
    refuse(Type::image,
           "one tensor [H, W] or [H, W, C] of a type that OpenCV has, which must suit its name if "
           "that is an encoding",
           sample);
  }
  const Tensor& image = sample.tensors.front().tensor;
  const std::int64_t rows = image.shape()[0];
  write_header(out, sample);
  out.put<std::uint32_t>(pixel_format(*encoding)->chroma_rows ? rows / 3 * 2 : rows);
  out.put<std::uint32_t>(image.shape()[1]);
  out.string(*encoding);
  out.put<std::uint8_t>(0);
  out.put<std::uint32_t>(image.shape()[1] * channels_of(image) * image.dtype().itemsize());
  out.payload(image);
}

bool looks_like_image(const Sample& sample) {
  if (!encoding_for(sample, false)) return false;
  const auto& [name, image] = sample.tensors.front();
  if (pixel_format(name)) return true;
  const std::int64_t channels = channels_of(image);
  if (image.dtype() == uint8 || image.dtype() == uint16) return channels != 2 && channels <= 4;
  // A depth map, as opposed to a batch of scores or a list of boxes.
  constexpr std::int64_t least_side = 32;
  return image.dtype() == dtypes::float32 && channels == 1 &&
         std::min(image.shape()[0], image.shape()[1]) >= least_side;
}

}  // namespace tensorbus::ros
