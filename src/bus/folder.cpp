#include "bus/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

namespace tensorbus::detail {
namespace {

constexpr std::string_view unlisted_prefix = "new.";
constexpr std::string_view sharing_advice =
    " To share a bus between users, set TENSORBUS_GROUP for all of them to a group that they have "
    "in common; for a bus of your own, set TENSORBUS_RUNTIME_DIR.";

// A socket's address holds 107 bytes, so sockets are reached through descriptors, not by path.
sockaddr_un address_through(const Descriptor& file, std::string_view rest = {}) {
  sockaddr_un address{.sun_family = AF_UNIX};
  ("/proc/self/fd/" + std::to_string(file.get()) + std::string(rest))
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Returns whether the folder is this call's own work.
bool make_folder(const std::string& path, const BusAddress& bus) {
  if (mkdir(path.c_str(), S_IRWXU) == 0) return true;
  if (errno == EEXIST) return false;
  if (errno == EACCES) {
    fail<Error>("user ", geteuid(), " may not create or enter the runtime folder ", path, ".",
                bus.group ? " Is it a member of TENSORBUS_GROUP?" : sharing_advice);
  }
  fail_system("create the runtime folder " + path);
}

void open_to_group(const std::string& path, gid_t group) {
  if (chown(path.c_str(), static_cast<uid_t>(-1), group) == 0 &&
      chmod(path.c_str(), S_ISGID | S_IRWXU | S_IRWXG) == 0) {
    return;
  }
  rmdir(path.c_str());
  fail<Error>("cannot open ", path, " to group ", group, " (TENSORBUS_GROUP): user ", geteuid(),
              " is not a member");
}

// Why the folder is not safe to use, or nothing.
std::string objection_to(const std::string& path, const BusAddress& bus) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) fail_system("examine the runtime folder " + path);
  if (!S_ISDIR(status.st_mode)) return "is not a folder.";
  if (bus.group && status.st_gid != *bus.group) {
    return concat("belongs to group ", status.st_gid, ", not to TENSORBUS_GROUP, ", *bus.group,
                  ".");
  }
  if (!bus.group && status.st_uid != geteuid()) {
    return concat("belongs to user ", status.st_uid, ", and this is user ", geteuid(), ".",
                  sharing_advice);
  }
  if (status.st_mode & (bus.group ? S_IRWXO : S_IRWXO | S_IRWXG)) {
    return concat("is open to others: run `chmod ", bus.group ? "2770" : "700", "` on it.");
  }
  if (faccessat(AT_FDCWD, path.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    return concat("is closed to user ", geteuid(), ".",
                  bus.group ? " Is that user a member of TENSORBUS_GROUP?" : "");
  }
  return {};
}

void ensure_private(const std::string& path, const BusAddress& bus) {
  if (make_folder(path, bus) && bus.group) open_to_group(path, *bus.group);
  std::string objection = objection_to(path, bus);
  if (!objection.empty() && bus.group) {
    // Another member may be between creating it and opening it to the group.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    objection = objection_to(path, bus);
  }
  if (!objection.empty()) fail<Error>("the runtime folder ", path, " ", objection);
}

}  // namespace

Folder::Folder(const BusAddress& address) : address_(address) {
  if (address.base_is_ours) {
    ensure_private(address.base, address);
  } else {
    std::error_code reported_below;
    std::filesystem::create_directories(std::filesystem::path(address.base).parent_path(),
                                        reported_below);
    if (make_folder(address.base, address) && address.group) {
      open_to_group(address.base, *address.group);
    }
  }
  const std::string path = address.path();
  ensure_private(path, address);
  folder_ = Descriptor::open(
      [&] { return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC); });
  if (!folder_) fail_system("open the runtime folder " + path);
}

Descriptor Folder::listen(const std::string& file_name) const {
  // Between bind and listen the file looks dead, and a sweep may remove it: then try again.
  for (int tries = 0; tries < 16; ++tries) {
    Descriptor socket = open_packet_socket();
    const std::string unlisted = std::string(unlisted_prefix) + std::to_string(random_id());
    const sockaddr_un address = address_through(folder_, "/" + unlisted);
    if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) break;
    if (::listen(socket.get(), SOMAXCONN) == 0 &&
        fchmodat(folder_.get(), unlisted.c_str(), address_.group ? 0660 : 0600, 0) == 0 &&
        renameat(folder_.get(), unlisted.c_str(), folder_.get(), file_name.c_str()) == 0) {
      return socket;
    }
    if (errno != ENOENT) break;
  }
  fail_system("put a socket in the runtime folder " + address_.path());
}

std::vector<std::string> Folder::file_names() const {
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 32768> buffer;
  lseek(folder_.get(), 0, SEEK_SET);
  while (true) {
    const ssize_t size = getdents64(folder_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno != ENOENT) fail_system("read the runtime folder " + address_.path());
    if (size <= 0) return names;
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      if (entry->d_type == DT_SOCK || entry->d_type == DT_UNKNOWN)
        names.emplace_back(entry->d_name);
      at += entry->d_reclen;
    }
  }
}

std::vector<Folder::Listed> Folder::list(std::string_view topic) const {
  std::vector<Listed> found;
  for (std::string& file_name : file_names()) {
    auto name = PeerName::parse(file_name);
    if (name && (topic.empty() || name->topic == topic)) {
      found.push_back({std::move(file_name), std::move(*name)});
    }
  }
  return found;
}

Folder::Connection Folder::connect(const std::string& file_name) const {
  const auto file = Descriptor::open(
      [&] { return openat(folder_.get(), file_name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC); });
  if (!file && errno == ENOENT) return {};
  if (!file) fail_system("reach a peer");
  Descriptor socket = open_packet_socket();
  const sockaddr_un address = address_through(file);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == EAGAIN) return {.is_alive = true};
    if (errno != ECONNREFUSED) fail_system("reach the peer " + quote(file_name));
    unlinkat(folder_.get(), file_name.c_str(), 0);
    return {};
  }
  const Credentials peer = peer_of(socket);
  if (!address_.admits(peer)) {
    fail<Error>("a peer in ", address_.path(), " runs as user ", peer.user, ", and this is user ",
                geteuid(), ".", sharing_advice);
  }
  return {std::move(socket), true, peer.pid};
}

void Folder::sweep() const {
  for (const std::string& file_name : file_names()) {
    if (!file_name.starts_with(unlisted_prefix) && !PeerName::parse(file_name)) continue;
    try {
      connect(file_name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): those who need that peer are told.
    }
  }
}

}  // namespace tensorbus::detail
