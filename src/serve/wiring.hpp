#pragma once

#include <span>
#include <string>
#include <vector>

#include "serve/job.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// Which tensor of which topic feeds which input of the model.
class Wiring {
 public:
  /// `ports` marks as optional what the server can supply itself. Throws `ArgumentError` if the
  /// topics cannot feed the others: together, or in a batch each alone.
  Wiring(std::vector<Port> ports, const ServerOptions& options);

  /// Adds what a message of that topic feeds. Throws `ArgumentError` if it feeds nothing.
  void connect(std::size_t topic, const Message& message, Job& job) const;

 private:
  struct Wire {
    std::string input;      // Where a lone tensor goes; may be empty.
    bool is_named = false;  // The user chose that input, so the topic feeds no other.
  };

  void add_wires(std::span<const InputTopic> topics);
  bool feeds(const Wire& wire, const std::string& name) const;
  void add(const std::string& input, const Message& message, std::size_t index, Job& job) const;

  std::vector<Port> ports_;
  std::vector<Wire> wires_;
  bool takes_frames_;
};

}  // namespace tensorbus::detail
