#include <png.h>

#include <bit>
#include <cstring>
#include <new>

#include "cli/image_formats.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::cli {
namespace {

using detail::fail;

[[noreturn]] void refuse_cut_off() { fail<Error>("it is cut off: the PNG image has no end"); }

/// Errors leave libpng as exceptions; it is made to be left at those points.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        state_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse, ignore)),
        info_(png_create_info_struct(state_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&state_, &info_, nullptr); }

  void read_header() {
    if (!info_) throw std::bad_alloc();
    png_set_read_fn(state_, this, read);
    png_set_user_limits(state_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours has the clearer message.
    // Text and profiles are not used, so they are not unpacked either.
    const auto* exif_chunk = reinterpret_cast<png_const_bytep>("eXIf");
    png_set_keep_unknown_chunks(state_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(state_, PNG_HANDLE_CHUNK_AS_DEFAULT, exif_chunk, 1);
    png_read_info(state_, info_);
    check_image_size(width(), height());
    if (rest_.rfind("IEND") == std::string_view::npos) refuse_cut_off();
  }

  Tensor read_pixels() {
    const bool is_grey = (png_get_color_type(state_, info_) & PNG_COLOR_MASK_COLOR) == 0;
    const bool is_deep = is_grey && png_get_bit_depth(state_, info_) == 16;
    png_set_expand(state_);
    png_set_strip_alpha(state_);
    if (!is_grey) png_set_strip_16(state_);
    if (is_deep && std::endian::native == std::endian::little) png_set_swap(state_);
    const int passes = png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);

    Tensor pixels = allocate(is_grey ? Dims{height(), width()} : Dims{height(), width(), 3},
                             is_deep ? dtypes::uint16 : dtypes::uint8);
    auto* const data = static_cast<png_bytep>(pixels.mutable_data());
    const std::size_t row_bytes = pixels.nbytes() / height();
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t at = 0; at < pixels.nbytes(); at += row_bytes) {
        png_read_row(state_, data + at, nullptr);
      }
    }
    png_read_end(state_, info_);
    return pixels;
  }

  /// It may come after the pixels.
  std::string exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    if (!png_get_eXIf_1(state_, info_, &size, &data)) return {};
    return {reinterpret_cast<const char*>(data), size};
  }

 private:
  std::int64_t width() const { return png_get_image_width(state_, info_); }
  std::int64_t height() const { return png_get_image_height(state_, info_); }

  static void read(png_structp state, png_bytep data, std::size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(state))->rest_;
    if (size > rest.size()) refuse_cut_off();
    std::memcpy(data, rest.data(), size);
    rest.remove_prefix(size);
  }

  [[noreturn]] static void refuse(png_structp, png_const_charp cause) {
    fail<Error>("it is a damaged PNG image: ", cause);
  }

  /// Its warnings are of chunks that hold no pixels.
  static void ignore(png_structp, png_const_charp) {}

  std::string_view rest_;
  png_structp state_;
  png_infop info_;
};

}  // namespace

void check_png(std::string_view bytes) { PngReader(bytes).read_header(); }

StoredImage decode_png(std::string_view bytes) {
  PngReader reader(bytes);
  reader.read_header();
  return {reader.read_pixels(), reader.exif()};
}

}  // namespace tensorbus::cli
