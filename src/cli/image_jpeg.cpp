#include <array>
#include <cstdio>
#include <vector>

// These need <cstdio>, and the second needs the first.
#include <jpeglib.h>
//
#include <jerror.h>

#include "cli/image_formats.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::cli {
namespace {

using detail::fail;
using namespace std::string_view_literals;

// Encoders write about ten. Each costs a pass over the image, so a small file could take hours.
constexpr int max_scans = 256;

[[noreturn]] void refuse_cut_off() { fail<Error>("it is cut off: the JPEG image has no end"); }

/// Errors leave libjpeg as exceptions; it is made to be left at those points.
class JpegReader {
 public:
  explicit JpegReader(std::string_view bytes) : bytes_(bytes) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = refuse;
    errors_.emit_message = on_message;
    state_.client_data = this;
    jpeg_create_decompress(&state_);
    progress_.progress_monitor = limit_scans;
    state_.progress = &progress_;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&state_); }

  void read_header() {
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&state_, TRUE);
    check_image_size(state_.image_width, state_.image_height);
    if (bytes_.substr(position()).rfind("\xff\xd9") == std::string_view::npos) refuse_cut_off();
  }

  std::string exif() const {
    constexpr std::string_view label = "Exif\0\0"sv;
    for (const auto* marker = state_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(label)) return std::string(data.substr(label.size()));
    }
    return {};
  }

  Tensor read_pixels() {
    const bool is_cmyk = state_.out_color_space == JCS_CMYK;
    const bool is_grey = state_.out_color_space == JCS_GRAYSCALE;
    if (!is_cmyk && !is_grey) state_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&state_);
    const std::int64_t height = state_.output_height, width = state_.output_width;
    Tensor pixels = allocate(is_grey ? Dims{height, width} : Dims{height, width, 3}, dtypes::uint8);
    std::vector<JSAMPLE> inks(is_cmyk ? 4 * width : 0);
    for (std::int64_t y = 0; y < height; ++y) {
      auto* row = static_cast<JSAMPLE*>(pixels.mutable_data()) + y * pixels.strides()[0];
      JSAMPLE* target = is_cmyk ? inks.data() : row;
      jpeg_read_scanlines(&state_, &target, 1);
      if (is_cmyk) to_rgb(inks, row);
    }
    jpeg_finish_decompress(&state_);
    return pixels;
  }

 private:
  /// Every writer of CMYK follows Adobe's, which stores the share of paper that an ink leaves.
  static void to_rgb(const std::vector<JSAMPLE>& inks, JSAMPLE* rgb) {
    for (std::size_t at = 0; at < inks.size(); at += 4) {
      for (std::size_t ink = 0; ink < 3; ++ink)
        *rgb++ = (inks[at + ink] * inks[at + 3] + 127) / 255;
    }
  }

  static JpegReader& of(j_common_ptr state) {
    return *static_cast<JpegReader*>(state->client_data);
  }

  [[noreturn]] static void refuse(j_common_ptr state) {
    if (state->err->msg_code == JWRN_JPEG_EOF) refuse_cut_off();
    std::array<char, JMSG_LENGTH_MAX> text{};
    state->err->format_message(state, text.data());
    fail<Error>("it is a damaged or unsupported JPEG image: ", text.data());
  }

  /// libjpeg only warns of lost data, and makes up pixels for it.
  static void on_message(j_common_ptr state, int level) {
    if (level < 0 && !of(state).is_harmless_warning()) refuse(state);
  }

  static void limit_scans(j_common_ptr state) {
    if (of(state).state_.input_scan_number > max_scans) {
      fail<Error>("it is a JPEG image of more than ", max_scans, " scans");
    }
  }

  /// Quirks of phones and webcams, which leave every pixel right.
  bool is_harmless_warning() const {
    if (errors_.msg_code == JWRN_EXTRANEOUS_DATA) {
      // Bytes that are left over after a scan, unless they are padding, mean that it lost step.
      const std::size_t count = errors_.msg_parm.i[0];
      if (state_.input_scan_number == 0) return true;
      const std::size_t start = position() - std::min(position(), count);
      return bytes_.substr(start, count).find_first_not_of("\0\xff"sv) == std::string_view::npos;
    }
    return errors_.msg_code == JWRN_JFIF_MAJOR || errors_.msg_code == JWRN_NOT_SEQUENTIAL;
  }

  std::size_t position() const { return bytes_.size() - state_.src->bytes_in_buffer; }

  std::string_view bytes_;
  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
};

}  // namespace

void check_jpeg(std::string_view bytes) { JpegReader(bytes).read_header(); }

StoredImage decode_jpeg(std::string_view bytes) {
  JpegReader reader(bytes);
  reader.read_header();
  std::string exif = reader.exif();  // Reading the pixels frees it.
  return {reader.read_pixels(), std::move(exif)};
}

}  // namespace tensorbus::cli
