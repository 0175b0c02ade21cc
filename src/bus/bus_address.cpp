#include <grp.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "bus/folder.hpp"
#include "bus/names.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t longest_domain = 200;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// A number needs no entry in /etc/group, which containers often lack.
gid_t group_named(const std::string& name) {
  gid_t number = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data(), end, number);
  if (parsed.ec == std::errc{} && parsed.ptr == end) return number;
  group entry{};
  group* found = nullptr;
  std::vector<char> strings(std::size_t{1} << 18);
  getgrnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (!found) fail<Error>("TENSORBUS_GROUP is ", quote(name), ", but there is no such group");
  return entry.gr_gid;
}

}  // namespace

BusAddress BusAddress::from_environment() {
  BusAddress address;
  if (const std::string group = environment("TENSORBUS_GROUP"); !group.empty()) {
    address.group = group_named(group);
  }
  // A group's bus has a folder of its own, so that setting the variable opens no running bus.
  address.leaf = address.group ? "group" + std::to_string(*address.group) : "bus";
  if (const std::string domain = environment("TENSORBUS_DOMAIN"); !domain.empty()) {
    if (domain.size() > longest_domain || domain.find('\\') != std::string::npos) {
      fail<Error>("TENSORBUS_DOMAIN may have at most ", longest_domain, " bytes, and no backslash");
    }
    address.leaf += "." + to_file_name(domain);
  }

  // Not XDG_RUNTIME_DIR: a service and a login shell of one user disagree on it, and would not
  // meet.
  const std::string chosen = environment("TENSORBUS_RUNTIME_DIR");
  address.base_is_ours = chosen.empty();
  if (address.base_is_ours) {
    address.base = address.group ? "/tmp/tensorbus-group" + std::to_string(*address.group)
                                 : "/tmp/tensorbus-" + std::to_string(geteuid());
  } else {
    address.base = std::filesystem::absolute(chosen);
    while (address.base.size() > 1 && address.base.back() == '/') address.base.pop_back();
  }
  return address;
}

bool BusAddress::admits(const Credentials& peer) const {
  if (peer.user == geteuid()) return true;
  // Root can enter the folder without being a member, and could read the memory anyway.
  return group &&
         (peer.user == 0 || std::count(peer.groups.begin(), peer.groups.end(), *group) > 0);
}

}  // namespace tensorbus::detail
