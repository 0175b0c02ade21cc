#include "ros/mcap/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

namespace tensorbus::mcap {
namespace {

[[noreturn]] void fail_with_errno() { throw Error(std::strerror(errno)); }

}  // namespace

File::File(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0) fail_with_errno();
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), size_(other.size_) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::open(const std::string& path) {
  File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // A pipe would block here.
  struct stat status{};
  if (::fstat(file.descriptor_, &status) != 0) fail_with_errno();
  if (!S_ISREG(status.st_mode)) throw Error("it is no regular file: save it as one first");
  file.size_ = status.st_size;
  return file;
}

File File::create(const std::string& path, bool replace) {
  struct stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  // A pipe or a terminal has nothing to lose, and a folder gets its own error.
  const bool holds_data = !exists || S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (replace || !holds_data ? O_TRUNC : O_EXCL);
  const int descriptor = ::open(path.c_str(), flags, 0666);
  if (descriptor < 0 && errno == EEXIST) {
    throw Error("it exists already: name another file, or replace it with --force");
  }
  return File(descriptor);
}

File File::scratch(const std::string& path) {
  const std::string folder = std::filesystem::path(path).parent_path() / ".";
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor >= 0) return File(descriptor);
  }
  // Not every file system has O_TMPFILE.
  for (const char* place :
       {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", folder.c_str()}) {
    if (!place) continue;
    std::string name = std::string(place) + "/.tensorbus-XXXXXX";
    const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) continue;
    ::unlink(name.c_str());
    return File(descriptor);
  }
  throw Error(std::string("no temporary file can be made for its index: ") + std::strerror(errno));
}

void File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = offset < size_ ? ::pread(descriptor_, bytes.data(), bytes.size(),
                                                   static_cast<off_t>(offset))
                                         : 0;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Damaged(std::strerror(errno));  // A bad block spoils only its own chunk.
    if (count == 0) throw Damaged("the file ends inside it");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::append(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno();
    bytes = bytes.subspan(count);
    size_ += count;
  }
}

bool File::truncate(std::uint64_t size) noexcept {
  const auto end = static_cast<off_t>(size);
  if (::ftruncate(descriptor_, end) != 0 || ::lseek(descriptor_, end, SEEK_SET) != end)
    return false;
  size_ = size;
  return true;
}

void File::start_sync() const noexcept {
  ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void File::sync() const {
  // EINVAL and EROFS: a pipe or a device, which has no disk.
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL && errno != EROFS) fail_with_errno();
}

}  // namespace tensorbus::mcap
