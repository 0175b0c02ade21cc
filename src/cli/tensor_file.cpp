#include "cli/tensor_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "cli/file.hpp"
#include "cli/image.hpp"
#include "cli/npy.hpp"
#include "cli/output.hpp"

namespace tensorbus::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::quote;
using namespace std::string_view_literals;

constexpr std::size_t max_image_bytes = std::size_t{1} << 30;

struct OtherFormat {
  std::size_t offset;
  std::string_view signature;
  const char* name;
};

constexpr auto other_images = std::to_array<OtherFormat>({
    {8, "WEBP", "WebP"},
    {4, "ftyphei", "HEIC"},
    {4, "ftypmif1", "HEIC"},
    {4, "ftypavif", "AVIF"},
    {0, "GIF8", "GIF"},
    {0, "II*\0"sv, "TIFF"},
    {0, "MM\0*"sv, "TIFF"},
    {12, "\0\0\x28\0\0\0"sv, "BMP"},
});

/// An open file, whose first bytes have been read. That works for a pipe too.
struct Opened {
  explicit Opened(const std::string& path) : file(std::fopen(path.c_str(), "rbe")) {
    if (!file) fail<Error>(std::strerror(errno));
    read_up_to(npy_magic.size());
  }

  bool is_npy() const { return bytes == npy_magic; }

  void read_up_to(std::size_t size) {
    const std::size_t old_size = bytes.size();
    bytes.resize(size);
    bytes.resize(old_size + read_some(file.get(), bytes.data() + old_size, size - old_size));
  }

  const char* other_image_format() {
    read_up_to(32);
    for (const auto& [offset, signature, name] : other_images) {
      if (bytes.size() > offset && bytes.substr(offset).starts_with(signature)) return name;
    }
    return nullptr;
  }

  [[noreturn]] void refuse() {
    if (bytes.empty()) fail<Error>("it is empty");
    if (npy_magic.starts_with(bytes)) fail<Error>("it is cut off inside its header");
    if (const char* format = other_image_format()) {
      fail<Error>("it is an image in the ", format, " format. Convert it to PNG or JPEG");
    }
    if (bytes.starts_with("PK")) {
      fail<Error>("it is a zip archive, as numpy.savez writes. Unzip it, and name its .npy files");
    }
    if (bytes.starts_with("\x1f\x8b")) fail<Error>("it is compressed. Unpack it with gunzip");
    if (bytes.starts_with("\x80")) fail<Error>("it is a pickle. Save the array with numpy.save");
    if (bytes.starts_with("\x89MCAP")) fail<Error>("it is a recording. Use `tensorbus play`");
    fail<Error>("it is not a .npy, JPEG or PNG file");
  }

  std::string_view whole_image() {
    if (!is_image(bytes)) refuse();
    struct stat status{};
    fstat(fileno(file.get()), &status);
    // A pipe does not tell its size.
    for (std::size_t size = std::max<std::size_t>(status.st_size, 1 << 16); !std::feof(file.get());
         size *= 2) {
      if (size > max_image_bytes) {
        fail<Error>("it is too large: an image file may have up to ",
                    detail::format_bytes(max_image_bytes));
      }
      read_up_to(size + 1);
    }
    return bytes;
  }

  File file;
  std::string bytes;
};

bool is_meant_as_tensor(const fs::directory_entry& entry) {
  std::error_code ignored;
  if (entry.exists(ignored) && !entry.is_regular_file(ignored)) return false;
  std::string extension = entry.path().extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const char* known : {".npy", ".jpg", ".jpeg", ".png"}) {
    if (extension == known) return true;
  }
  return naming_the_file("read", entry.path(), [&] {
    Opened opened(entry.path());
    return opened.is_npy() || is_image(opened.bytes) || opened.other_image_format();
  });
}

/// Digits compare as numbers, and letters without their case.
std::string sort_key(const std::string& path) {
  std::string key;
  for (std::size_t at = 0; at < path.size();) {
    const std::size_t end = std::min(path.find_first_not_of("0123456789", at), path.size());
    if (end == at) {
      key += static_cast<char>(std::tolower(static_cast<unsigned char>(path[at++])));
      continue;
    }
    at = std::min(path.find_first_not_of('0', at), end);
    key += detail::concat('0', static_cast<char>(end - at), path.substr(at, end - at));
    at = end;
  }
  return key;
}

void refuse_dtype_for_image(std::optional<DType> raw_dtype) {
  if (raw_dtype) fail<Error>("it is an image, and --dtype is for .npy files of raw bytes");
}

}  // namespace

Tensor load_tensor_file(const std::string& path, std::optional<DType> raw_dtype) {
  return naming_the_file("read", path, [&] {
    Opened opened(path);
    if (opened.is_npy()) return read_npy(opened.file.get(), raw_dtype);
    const std::string_view image = opened.whole_image();
    refuse_dtype_for_image(raw_dtype);
    return decode_image(image);
  });
}

void check_tensor_file(const std::string& path, std::optional<DType> raw_dtype) {
  naming_the_file("read", path, [&] {
    Opened opened(path);
    if (opened.is_npy()) return check_npy(opened.file.get(), raw_dtype);
    check_image(opened.whole_image());
    refuse_dtype_for_image(raw_dtype);
  });
}

std::vector<std::string> tensor_files_in(const std::string& folder) {
  std::vector<std::pair<std::string, std::string>> keyed;
  std::vector<std::string> others;
  std::error_code problem;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, problem)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    if (is_meant_as_tensor(entry)) {
      keyed.emplace_back(sort_key(name), entry.path());
    } else {
      others.push_back(name);
    }
  }
  if (problem) fail<Error>("cannot read ", quote(folder), ": ", problem.message());
  if (keyed.empty()) {
    fail<Error>("the folder ", quote(folder), " holds no .npy, JPEG or PNG file",
                others.empty() ? "" : "; the folders inside it are not searched");
  }
  if (!others.empty()) {
    report(
        detail::concat("skipping ", quote(std::ranges::min(others)),
                       others.size() > 1 ? detail::concat(" and ", others.size() - 1, " more") : "",
                       " in ", quote(folder), ": not a .npy, JPEG or PNG file"));
  }
  std::ranges::sort(keyed);
  std::vector<std::string> paths;
  paths.reserve(keyed.size());
  for (auto& [key, path] : keyed) paths.push_back(std::move(path));
  return paths;
}

}  // namespace tensorbus::cli
