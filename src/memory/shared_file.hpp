#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/process.hpp"

namespace tensorbus::detail {

/// A mapping of an anonymous file (a memfd), whose memory goes with its last holder. Its size is
/// sealed, so no peer can shrink it and turn an access into SIGBUS.
class SharedFile {
 public:
  enum class Writers : std::uint8_t {
    creator,   // The kernel refuses everyone else a writable mapping.
    everyone,  // Not inherited by a forked child at all.
  };

  static SharedFile create(const char* label, std::size_t size, Writers writers);
  /// Throws `Error` unless `file` is sealed and has `size` bytes. The descriptor is not kept.
  static SharedFile map(const Descriptor& file, std::size_t size, Writers writers);

  SharedFile(SharedFile&& other) noexcept;
  SharedFile& operator=(SharedFile&&) = delete;
  ~SharedFile();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Empty unless this process created the file.
  const Descriptor& descriptor() const { return file_; }
  /// For a file that everyone writes, once it has been passed on.
  void close_descriptor() { file_ = {}; }

 private:
  SharedFile(int fd, std::size_t size, bool writable, Writers writers);

  Descriptor file_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  Origin origin_;
};

}  // namespace tensorbus::detail
