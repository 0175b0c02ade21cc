#include "cli/npy.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "cli/file.hpp"
#include "cli/npy_header.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::cli {
namespace {

using detail::fail;

constexpr std::size_t max_header_bytes = 1 << 20;

/// An open file, past its header.
class NpyReader {
 public:
  NpyReader(std::FILE* file, std::optional<DType> raw_dtype) : file_(file) {
    header_ = parse_npy_header(read_header_text(), raw_dtype);
    bytes_ = byte_count(header_.shape, header_.dtype);
    struct stat status{};
    if (fstat(fileno(file_), &status) == 0 && S_ISREG(status.st_mode)) {
      check_length(status.st_size - ftello(file_));
    }
  }

  Tensor read_array() {
    Tensor stored = allocate(header_.shape, header_.dtype);
    auto* data = static_cast<char*>(stored.mutable_data());
    const std::size_t count = read_some(file_, data, bytes_);
    check_length(count + (std::fgetc(file_) != EOF));
    if (header_.foreign_byte_order) swap_bytes(data);
    return header_.fortran_order ? to_row_major(stored) : stored;
  }

 private:
  std::string read_header_part(std::size_t size) {
    std::string text(size, '\0');
    if (read_some(file_, text.data(), size) < size) fail<Error>("it is cut off inside its header");
    return text;
  }

  std::string read_header_text() {
    const int version = static_cast<unsigned char>(read_header_part(2)[0]);
    if (version < 1 || version > 3) {
      fail<Error>("it has version ", version, " of the .npy format; versions 1 to 3 are known");
    }
    std::size_t size = 0;
    int shift = 0;
    for (const char byte : read_header_part(version == 1 ? 2 : 4)) {
      size |= std::size_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
    }
    if (size > max_header_bytes) fail<Error>("its header is damaged: it claims ", size, " bytes");
    return read_header_part(size);
  }

  void check_length(std::size_t found) const {
    if (found < bytes_) {
      fail<Error>("it is cut off: ", header_.dtype, ' ', header_.shape, " needs ", bytes_,
                  " bytes, but it has ", found);
    }
    if (found > bytes_) {
      fail<Error>("more data follows its array of ", header_.dtype, ' ', header_.shape,
                  ". Save each array to a file of its own");
    }
  }

  void swap_bytes(char* data) const {
    const std::size_t parts = header_.dtype.code == DTypeCode::complex ? 2 : 1;
    const std::size_t step = header_.dtype.itemsize() / parts;
    for (std::size_t at = 0; at < bytes_; at += step) std::reverse(data + at, data + at + step);
  }

  static Tensor to_row_major(const Tensor& stored) {
    Dims reversed = stored.shape();
    std::ranges::reverse(reversed);
    Dims strides = contiguous_strides(reversed);
    std::ranges::reverse(strides);
    Tensor result = allocate(stored.shape(), stored.dtype());
    copy(result, TensorView(stored.data(), stored.shape(), strides, stored.dtype()));
    return result;
  }

  std::FILE* file_;
  NpyHeader header_;
  std::size_t bytes_ = 0;
};

/// Version 1, padded so that the data starts at a multiple of 64 bytes.
std::string preamble(const TensorView& tensor) {
  std::string text = format_npy_header(tensor.shape(), tensor.dtype());
  text.append(63 - (npy_magic.size() + 4 + text.size()) % 64, ' ') += '\n';
  return detail::concat(npy_magic, '\1', '\0', static_cast<char>(text.size() % 256),
                        static_cast<char>(text.size() / 256), text);
}

}  // namespace

Tensor read_npy(std::FILE* file, std::optional<DType> raw_dtype) {
  return NpyReader(file, raw_dtype).read_array();
}

void check_npy(std::FILE* file, std::optional<DType> raw_dtype) {
  const NpyReader reader(file, raw_dtype);
}

bool save_npy(const std::string& path, const TensorView& tensor) {
  return naming_the_file("write", path, [&] {
    const std::string start = preamble(tensor);
    File file(std::fopen(path.c_str(), "wbxe"));
    if (!file && errno == EEXIST) return false;
    if (!file) fail<Error>(std::strerror(errno));
    std::fwrite(start.data(), 1, start.size(), file.get());
    if (tensor.nbytes() > 0) std::fwrite(tensor.data(), 1, tensor.nbytes(), file.get());
    if (!std::ferror(file.get()) && std::fclose(file.release()) == 0) return true;
    const int cause = errno;
    std::remove(path.c_str());
    fail<Error>(std::strerror(cause));
  });
}

}  // namespace tensorbus::cli
