#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "bus/peer_name.hpp"
#include "bus/socket.hpp"

namespace tensorbus::detail {

/// Which bus: where its peers meet, and who may join.
struct BusAddress {
  /// From TENSORBUS_RUNTIME_DIR, TENSORBUS_DOMAIN and TENSORBUS_GROUP.
  static BusAddress from_environment();

  bool admits(const Credentials& peer) const;
  std::string path() const { return base + "/" + leaf; }

  std::string base;
  std::string leaf;
  bool base_is_ours = false;  // The default, under /tmp, where anyone could have put a folder.
  std::optional<gid_t> group;
};

/// A bus's folder, open and checked. Each endpoint has a listening socket in it.
class Folder {
 public:
  struct Listed {
    std::string file_name;
    PeerName name;
  };
  struct Connection {
    Descriptor socket;  // Empty if the peer has gone, or has too many callers waiting.
    bool is_alive = false;
    pid_t pid = 0;
  };

  /// Creates it if need be. Throws `Error` if someone who may not join could have written there.
  explicit Folder(const BusAddress& address);

  /// A socket that is listening already when its file appears.
  Descriptor listen(const std::string& file_name) const;
  /// Those of one topic, or with an empty `topic`, all.
  std::vector<Listed> list(std::string_view topic = {}) const;
  /// Never waits. Removes the file if nobody listens there, and throws `Error` if someone does who
  /// may not join.
  Connection connect(const std::string& file_name) const;
  /// Removes the files that killed processes left.
  void sweep() const;

 private:
  std::vector<std::string> file_names() const;

  const BusAddress& address_;
  Descriptor folder_;
};

}  // namespace tensorbus::detail
