#include "ros/bridge/network.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <ranges>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::bridge {
namespace {

using detail::concat;
using detail::fail;
using detail::quote;

constexpr std::uint32_t last_domain = 232;  // Its ports are the last below 65536.
constexpr std::size_t most_interfaces = 4;  // Cyclone's limit.

constexpr std::string_view tuning =
    // This finds a node that only multicasts, and a peer whose link is back.
    "<Discovery><SPDPInterval>1s</SPDPInterval></Discovery>"
    // Without it Fast DDS 3 never learns that a reader has gone, and goes on sending.
    "<Internal><GenerateKeyhash>true</GenerateKeyhash>"
    "<AckDelay>1ms</AckDelay><NackDelay>10ms</NackDelay>"
    "<AutoReschedNackDelay>1s</AutoReschedNackDelay>"
    // More than the kernel queues for a neighbour that has vanished, or that would block sending.
    "<SocketSendBufferSize max='512KiB'/>"
    "<SocketReceiveBufferSize max='32MiB'/></Internal>"
    "<Sizing><ReceiveBufferSize>16MiB</ReceiveBufferSize></Sizing>";

// Loopback carries the largest datagram whole.
constexpr std::string_view loopback_tuning =
    "<General><FragmentSize>64000B</FragmentSize><MaxMessageSize>65000B</MaxMessageSize>"
    "<MaxRexmitMessageSize>65000B</MaxRexmitMessageSize></General>";

// A write asks its readers to confirm only if it follows a pause of this interval, and the next
// frame may wait for their answer. Each later heartbeat starts a round of repair, which a slow link
// needs time for. They must not back off for seconds.
std::string heartbeats(bool leaves_machine) {
  return concat("<Internal><HeartbeatInterval min='1ms' minsched='", leaves_machine ? 50 : 1,
                "ms' max='1s'>2ms</HeartbeatInterval></Internal>");
}

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first));
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (part = trimmed(part); !part.empty()) parts.push_back(part);
  }
  return parts;
}

std::uint32_t read_domain() {
  const std::string text = variable("ROS_DOMAIN_ID");
  if (text.empty()) return 0;
  std::uint32_t domain = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), domain);
  // ROS 2 reads 010 as eight, which its user hardly means.
  const bool is_ambiguous = text.starts_with('0') && domain > 7;
  if (parsed.ec != std::errc{} || *parsed.ptr != 0 || domain > last_domain || is_ambiguous) {
    fail<ArgumentError>("ROS_DOMAIN_ID must be a number from 0 to ", last_domain,
                        " with no leading zero, not ", quote(text));
  }
  return domain;
}

NetworkOptions with_ros_variables(NetworkOptions options) {
  if (variable("ROS_LOCALHOST_ONLY") == "1") return options;
  const std::string range = variable("ROS_AUTOMATIC_DISCOVERY_RANGE");
  if (range == "OFF") {
    if (options.multicast || !options.peers.empty() || !options.interfaces.empty()) return options;
    throw ArgumentError("with ROS_AUTOMATIC_DISCOVERY_RANGE=OFF a bridge would meet nobody");
  }
  if (!range.empty() && range != "LOCALHOST" && range != "SUBNET" && range != "SYSTEM_DEFAULT") {
    fail<ArgumentError>("ROS_AUTOMATIC_DISCOVERY_RANGE must be LOCALHOST, SUBNET or ",
                        "SYSTEM_DEFAULT, not ", quote(range));
  }
  // ROS 2's setup scripts set SUBNET by themselves, so after them it is nobody's decision.
  options.multicast |= range == "SUBNET" && variable("ROS_DISTRO").empty();
  for (const auto& peer : split(variable("ROS_STATIC_PEERS"), ';')) options.peers.push_back(peer);
  return options;
}

/// What CYCLONEDDS_URI speaks of. Whatever this overlooks leaves the bridge on this machine.
class UserConfiguration {
 public:
  explicit UserConfiguration(const std::string& uri) {
    for (const std::string& part : split(uri, ',')) {
      std::ifstream file(part.starts_with("file://") ? part.substr(7) : part);
      text_ += file ? concat(file.rdbuf()) : part;
    }
    for (std::size_t at = 0; (at = text_.find("<!--")) != std::string::npos;) {
      text_.erase(at, std::min(text_.find("-->", at), text_.size()) + 3 - at);
    }
    std::erase_if(text_, [](unsigned char c) { return std::isspace(c); });
    for (char& c : text_) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }

  bool names_interfaces() const { return has("<networkinterface"); }
  bool chooses_network() const {
    return names_interfaces() || has("<peeraddress") || has("<transport>tcp") ||
           has("<transport>udp6") || (has("<allowmulticast>") && !has("<allowmulticast>false"));
  }

 private:
  bool has(std::string_view words) const { return text_.find(words) != std::string::npos; }

  std::string text_;
};

std::string list_of(const auto& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

/// The interfaces that Cyclone is to use.
class Choice {
 public:
  void add_loopback() {
    if (!add_first([](const Interface& one) { return one.is_loopback; })) {
      throw Error("the loopback interface is down: run `ip link set lo up`");
    }
  }
  bool add_any_other() {
    return add_first([](const Interface& one) { return !one.is_loopback && !one.is_link_local; });
  }
  bool add_named(const std::string& name) {
    return add_first([&](const Interface& one) { return one.name == name || one.address == name; });
  }

  bool leaves_machine() const { return !std::ranges::all_of(chosen_, &Interface::is_loopback); }
  const std::vector<Interface>& chosen() const { return chosen_; }
  std::string all_names() const { return list_of(all_ | std::views::transform(&Interface::name)); }

  /// Cyclone calls its peers from the first interface, so loopback may be first only if all are
  /// here.
  std::string configuration(bool has_remote_peers) const {
    if (chosen_.size() > most_interfaces) {
      fail<ArgumentError>("Cyclone DDS uses at most ", most_interfaces,
                          " interfaces, loopback included, and this needs ", chosen_.size());
    }
    std::string text;
    for (const Interface& one : chosen_) {
      text += concat("<NetworkInterface address='", one.address, "' priority='",
                     one.is_loopback == has_remote_peers ? 0 : 1, "'/>");
    }
    return text.empty() ? "" : "<General><Interfaces>" + text + "</Interfaces></General>";
  }

 private:
  bool add_first(const auto& suits) {
    const auto found = std::ranges::find_if(all_, suits);
    if (found == all_.end()) return false;
    if (std::ranges::count(chosen_, *found) == 0) chosen_.push_back(*found);
    return true;
  }

  std::vector<Interface> all_ = list_interfaces();
  std::vector<Interface> chosen_;
};

Choice choose_interfaces(const NetworkOptions& options) {
  Choice choice;
  for (const std::string& name : options.interfaces) {
    if (choice.add_named(name)) continue;
    fail<ArgumentError>("no interface ", quote(name),
                        " is up with an IPv4 address; these are: ", choice.all_names());
  }
  if (!options.interfaces.empty()) return choice;
  for (const std::string& peer : options.peers) {
    if (choice.add_named(source_address_for(peer))) continue;
    fail<Error>("there is no route to the peer ", peer, "; name an interface with --interface");
  }
  if (options.multicast && !choice.leaves_machine() && !choice.add_any_other()) {
    throw Error("multicast needs a network interface, and only loopback is up");
  }
  return choice;
}

// Each process takes the first free pair of ports, and without multicast all are tried.
std::string discovery_of(const std::vector<std::string>& peers, std::uint32_t domain, bool leaves) {
  const std::uint32_t first_port = 7410 + 250 * domain;
  const std::uint32_t processes = std::min(leaves ? 64U : 119U, (65536 - first_port) / 2);
  std::string text =
      concat("<Discovery><ParticipantIndex>auto</ParticipantIndex>", "<MaxAutoParticipantIndex>",
             processes, "</MaxAutoParticipantIndex>", "<Peers>");
  for (const std::string& peer : peers) text += "<Peer address='" + peer + "'/>";
  return text + "</Peers></Discovery>";
}

}  // namespace

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value ? trimmed(value) : "";
}

Network::Network(const NetworkOptions& asked) : domain(read_domain()) {
  NetworkOptions options = with_ros_variables(asked);
  for (std::string& peer : options.peers) peer = resolve(peer);
  const std::string uri = variable("CYCLONEDDS_URI");
  const UserConfiguration user(uri);
  std::string settings(tuning);

  if (user.chooses_network()) {
    if (user.names_interfaces() && !options.interfaces.empty()) {
      throw ArgumentError("both --interface and CYCLONEDDS_URI name interfaces; use one of them");
    }
    if (!user.names_interfaces()) settings += choose_interfaces(options).configuration(true);
    settings += heartbeats(true) + discovery_of(options.peers, domain, true);
    description = "on the network that CYCLONEDDS_URI sets out";
  } else {
    Choice choice = choose_interfaces(options);
    const bool leaves = choice.leaves_machine();
    const auto names = list_of(choice.chosen() | std::views::transform(&Interface::name));
    description = !leaves ? "on this machine only (--peer, --interface or --multicast go beyond it)"
                          : concat("on ", names, options.multicast ? ", with multicast" : "",
                                   options.peers.empty() ? "" : ", with " + list_of(options.peers));
    Choice entrances = choice;
    entrances.add_loopback();
    if (!leaves || !options.interfaces.empty()) accepted = entrances.chosen();
    // Cyclone would turn multicast off for the sake of loopback.
    if (!options.multicast) {
      choice = entrances;
      settings += "<General><AllowMulticast>false</AllowMulticast></General>";
      options.peers.emplace_back("127.0.0.1");
    }
    if (!leaves) {
      // A node on this machine gives the address of its network card, which Cyclone ignores unless
      // it has such an interface too. What is sent to that address still goes by loopback.
      choice.add_any_other();
      settings += loopback_tuning;
    }
    settings += heartbeats(leaves);
    settings += choice.configuration(leaves) + discovery_of(options.peers, domain, leaves);
  }
  configuration = "<CycloneDDS><Domain>" + settings + "</Domain></CycloneDDS>," + uri;
}

}  // namespace tensorbus::bridge
