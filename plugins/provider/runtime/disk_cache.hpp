#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tensorbus::provider {

/// Keeps what is slow to make from one process to the next, one file to an entry. Any number of
/// threads and processes may share a folder. An entry that is damaged counts as missing.
class DiskCache {
 public:
  static constexpr std::uintmax_t default_limit = std::uintmax_t{256} << 20;

  /// Uses the folder that `option` names, else TENSORBUS_CACHE_DIR, else the user's cache folder;
  /// "off" turns it off. Throws std::invalid_argument if a folder that was named cannot be used.
  explicit DiskCache(const std::optional<std::string>& option,
                     std::uintmax_t most_bytes = default_limit);
  /// Brings the folder back within its limit, dropping what was used longest ago.
  ~DiskCache();
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value);

  /// Why entries are not being kept, or nothing.
  std::string problem() const;

 private:
  void open(const std::filesystem::path& root);

  std::filesystem::path folder_;  // empty if it is off
  std::uintmax_t most_bytes_;
  std::string problem_;
  std::atomic<int> write_error_ = 0;
  std::atomic<bool> has_grown_ = false;
};

/// 16 hexadecimal digits that stand for the text, in every process. No defence against forgery.
std::string digest_of(std::string_view text);

}  // namespace tensorbus::provider
