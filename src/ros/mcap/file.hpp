#pragma once

#include <cstdint>
#include <string>

#include "ros/mcap/format.hpp"

namespace tensorbus::mcap {

/// An open file, with no buffer of its own: what `append` has taken survives this process.
/// Its functions throw `Error`, with the cause alone.
class File {
 public:
  /// A regular file, to read.
  static File open(const std::string& path);
  /// To write. An existing regular file is refused, unless it is to be replaced.
  static File create(const std::string& path, bool replace);
  /// A file with no name, on the disk of `path` if that can be.
  static File scratch(const std::string& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  std::uint64_t size() const { return size_; }
  /// Throws `Damaged` past the end.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void append(Bytes bytes);
  /// Takes back what lies past `size`. False if this kind of file cannot.
  bool truncate(std::uint64_t size) noexcept;
  /// Has the system start writing to the disk, which it would put off for half a minute.
  void start_sync() const noexcept;
  /// Waits until all is on the disk.
  void sync() const;

 private:
  explicit File(int descriptor);

  int descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace tensorbus::mcap
