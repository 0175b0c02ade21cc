#pragma once

// How tensorbus's messages lie in an MCAP file: format version 1 of docs/recording.md.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ros/decode.hpp"
#include "ros/encode.hpp"
#include "ros/mcap/survey.hpp"
#include "ros/mcap/writer.hpp"

namespace tensorbus::ros {

/// How a channel holds messages: their type, and what that type would forget of them.
struct Form {
  Type type = Type::tensors;
  /// The name of an image's tensor, if that is not its encoding.
  std::optional<std::string> tensor_name;
  /// An image of one channel is [H, W, 1].
  bool channel_axis = false;

  /// The one that viewers can show, if there is one from which `restore` gives the sample back.
  static Form of(const Sample& sample);
  /// Nothing for a type or an encoding that is not played.
  static std::optional<Form> of(const mcap::Channel& channel);

  /// Throws `DecodeError`.
  Decoded restore(Bytes message) const;

  friend bool operator==(const Form&, const Form&) = default;
};

/// Gives each form that a topic's messages take a channel, under a ROS name of its own: to ROS 2
/// and Foxglove a topic has one type.
class Recording {
 public:
  /// `topics` are named as the bus names them, with no leading slash.
  Recording(mcap::Writer& file, std::vector<std::string> topics, bool bgr);

  /// Throws `EncodeError` or `LimitError` for a message that is too large, and as the file does.
  void add(std::size_t topic, const Sample& sample, std::uint64_t log_time);
  /// Notes in the file how many messages of each topic are not in it.
  void add_missed(std::span<const std::uint64_t> counts);

 private:
  struct Topic {
    std::string name;
    std::string ros_name;
    std::vector<std::pair<Form, std::uint16_t>> channels;
  };

  std::uint16_t channel_for(Topic& topic, const Form& form);
  std::string claim(const std::string& ros_name);

  mcap::Writer& file_;
  std::vector<Topic> topics_;
  std::set<std::string> ros_names_;
  bool bgr_;
};

/// The bus's name for a channel's topic.
std::string topic_of(const mcap::Channel& channel);
/// A topic as the bus names it.
std::string without_leading_slashes(std::string_view topic);

/// Throws `Error` for a file of a newer format version. Other programs' files have none.
void check_format_version(const mcap::Survey& file);
/// By topic, how many messages the recorder missed.
mcap::Metadata missed_in(const mcap::Survey& file);

}  // namespace tensorbus::ros
