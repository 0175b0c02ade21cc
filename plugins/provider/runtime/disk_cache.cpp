#include "runtime/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <tensorbus_provider.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

namespace fs = std::filesystem;

// A file is: the digest of the rest, the key, a zero byte, the value. Its name is the key's digest
// and this suffix; while it is written, some random letters follow.
constexpr std::string_view suffix = ".tbc";
constexpr std::size_t digest_size = 16;
constexpr off_t largest_entry = off_t{64} << 20;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

File adopt(int descriptor, const char* mode) {
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, mode));
  if (!file && descriptor >= 0) close(descriptor);
  return file;
}

std::string from_environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

/// What is in the cache runs on the GPU, so nobody else may have been able to write it.
bool is_private(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

fs::path default_root() {
  const fs::path caches = from_environment("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "tensorbus";
  const fs::path home = from_environment("HOME");
  return home.is_absolute() ? home / ".cache/tensorbus" : fs::path();
}

}  // namespace

std::string digest_of(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  std::string digits(digest_size, '0');
  for (char& digit : digits) {
    digit = "0123456789abcdef"[hash >> 60];
    hash <<= 4;
  }
  return digits;
}

DiskCache::DiskCache(const std::optional<std::string>& option, std::uintmax_t most_bytes)
    : most_bytes_(most_bytes) {
  std::string named = option.value_or("");
  if (named.empty()) named = from_environment(TENSORBUS_PROVIDER_CACHE_VARIABLE);
  if (named == "off") return;
  open(named.empty() ? default_root() : fs::path(named));
  if (!named.empty() && !problem_.empty()) {
    detail::fail<std::invalid_argument>(problem_, "; set the option " TENSORBUS_PROVIDER_CACHE_DIR
                                                  " or " TENSORBUS_PROVIDER_CACHE_VARIABLE
                                                  " to another folder, or to off");
  }
}

void DiskCache::open(const fs::path& root) {
  if (root.empty()) {
    problem_ = "there is no folder for the cache, since HOME is not set";
    return;
  }
  const fs::path folder = root / "kernels";
  std::error_code error;
  fs::create_directories(root, error);
  if (!error && mkdir(folder.c_str(), 0700) != 0) error.assign(errno, std::generic_category());
  struct stat status{};
  std::string cause;
  if (stat(folder.c_str(), &status) != 0) {
    cause = error.message();
  } else if (!S_ISDIR(status.st_mode)) {
    cause = "it is not a folder";
  } else if (!is_private(status)) {
    cause = "other users can write to it";
  }
  if (cause.empty()) {
    folder_ = folder;
  } else {
    problem_ = "cannot keep a cache in " + detail::quote(folder.native()) + ": " + cause;
  }
}

DiskCache::~DiskCache() {
  if (!has_grown_) return;
  struct Entry {
    fs::path path;
    std::pair<time_t, long> used;
    std::uintmax_t bytes;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; at != end; at.increment(error)) {
    struct stat status{};
    if (at->path().filename().native().find(suffix) != digest_size ||
        lstat(at->path().c_str(), &status) != 0) {
      continue;
    }
    constexpr std::uintmax_t block = 4096;
    entries.push_back({at->path(),
                       {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                       (status.st_size + block - 1) / block * block});
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > most_bytes_) unlink(entry.path.c_str());
  }
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = folder_ / digest_of(key).append(suffix);
  const File file =
      adopt(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK), "r");
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_private(status) || status.st_size > largest_entry) {
    return std::nullopt;
  }
  std::string bytes(status.st_size, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  const std::size_t value_start = digest_size + key.size() + 1;
  if (bytes.size() < value_start) return std::nullopt;
  const std::string_view rest = std::string_view(bytes).substr(digest_size);
  if (!bytes.starts_with(digest_of(rest)) || !rest.starts_with(key) || rest[key.size()] != '\0')
    return std::nullopt;
  futimens(fileno(file.get()), nullptr);
  return bytes.substr(value_start);
}

void DiskCache::store(std::string_view key, std::string_view value) {
  if (folder_.empty()) return;
  std::string bytes = std::string(key).append(1, '\0').append(value);
  bytes.insert(0, digest_of(bytes));
  const std::string path = folder_ / digest_of(key).append(suffix);
  std::string unfinished = path + ".XXXXXX";
  const File file = adopt(mkostemp(unfinished.data(), O_CLOEXEC), "w");
  // No fsync: the digest shows a file that a power cut has torn.
  if (file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0 && std::rename(unfinished.c_str(), path.c_str()) == 0) {
    has_grown_ = true;
    return;
  }
  write_error_ = errno;
  if (file) unlink(unfinished.c_str());
}

std::string DiskCache::problem() const {
  if (write_error_ == 0) return problem_;
  return "cannot write to the cache in " + detail::quote(folder_.native()) + ": " +
         std::generic_category().message(write_error_);
}

}  // namespace tensorbus::provider
