#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "cli/output.hpp"

namespace tensorbus::cli {

using Json = nlohmann::ordered_json;

/// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

/// Who a publisher or subscriber is.
template <class Peer>
Json describe_process(const Peer& peer) {
  return {
      {"pid", peer.process.pid}, {"process", peer.process.name}, {"responding", peer.responding}};
}

inline void print_json(const Json& value) { print(dump(value)); }

}  // namespace tensorbus::cli
