#include "ros/recording.hpp"

#include <algorithm>

#include "ros/codecs.hpp"
#include "ros/image.hpp"
#include "tensor/text.hpp"

namespace tensorbus::ros {
namespace {

using detail::concat;

constexpr const char* format_version = "1";

// Metadata records, and their keys.
constexpr const char* format_record = "tensorbus";
constexpr const char* version_key = "format_version";
constexpr const char* missed_record = "tensorbus.missed";

// Keys of a channel's metadata.
constexpr const char* topic_key = "tensorbus.topic";
constexpr const char* tensor_name_key = "tensorbus.tensor_name";
constexpr const char* channel_axis_key = "tensorbus.channel_axis";

/// A topic that names each image anew must not make a channel for each.
constexpr std::size_t max_forms = 8;

/// A cloud of one row is read as [N], and a field of one element has no axis for it.
bool cloud_keeps_shapes(const Sample& sample) {
  const Tensor& points = *find_tensor(sample, "xyz");
  if (points.rank() == 3 && points.shape()[0] < 2) return false;
  return std::ranges::none_of(sample.tensors, [&](const NamedTensor& named) {
    return named.tensor.rank() == points.rank() && named.tensor.shape()[points.rank() - 1] == 1;
  });
}

/// ROS 2 takes letters, digits and underscores between single slashes, and no digit after one.
std::string ros_name_for(std::string_view topic) {
  std::string name = "/";
  for (const char c : topic) {
    const bool digit = c >= '0' && c <= '9';
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (digit && name.back() == '/') name += 'n';
    name += digit || letter || (c == '/' && name.back() != '/') ? c : '_';
  }
  return name.back() == '/' ? name + '_' : name;
}

const char* suffix_for(Type type) {
  return type == Type::image ? "/image" : type == Type::point_cloud ? "/points" : "/tensors";
}

std::optional<std::string> find_value(const mcap::Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Form Form::of(const Sample& sample) {
  const Type type = natural_type(sample);
  if (type == Type::point_cloud && cloud_keeps_shapes(sample)) return {type};
  if (type != Type::image) return {};
  const auto& [name, image] = sample.tensors.front();
  return {type, pixel_format(name) ? std::nullopt : std::optional(name),
          image.rank() == 3 && image.shape()[2] == 1};
}

std::optional<Form> Form::of(const mcap::Channel& channel) {
  const std::optional<Type> type = find_type(channel.type);
  if (!type || type == Type::detections || channel.encoding != "cdr") return {};
  if (type != Type::image) return Form{*type};
  return Form{*type, find_value(channel.metadata, tensor_name_key),
              channel.metadata.contains(channel_axis_key)};
}

Decoded Form::restore(Bytes message) const {
  Decoded decoded = decode(type, message);
  TensorSpec& first = decoded.specs.front();
  if (tensor_name) first.name = *tensor_name;
  if (channel_axis && first.shape.size() == 2) first.shape.push_back(1);
  return decoded;
}

Recording::Recording(mcap::Writer& file, std::vector<std::string> topics, bool bgr)
    : file_(file), bgr_(bgr) {
  file_.add_metadata(format_record, {{version_key, format_version}});
  // A name that ROS 2 takes as it is stays with its topic, whatever others would be renamed to it.
  for (const std::string& name : topics) ros_names_.insert('/' + name);
  for (std::string& name : topics) {
    const std::string ros_name = ros_name_for(name);
    const bool is_valid = ros_name == '/' + name;
    topics_.push_back({std::move(name), is_valid ? ros_name : claim(ros_name)});
  }
}

std::string Recording::claim(const std::string& ros_name) {
  std::string name = ros_name;
  for (int number = 2; !ros_names_.insert(name).second; ++number) {
    name = concat(ros_name, '_', number);
  }
  return name;
}

std::uint16_t Recording::channel_for(Topic& topic, const Form& form) {
  for (const auto& [known, id] : topic.channels) {
    if (known == form) return id;
  }
  const TypeInfo& type = info(form.type);
  mcap::Channel channel{
      topic.channels.empty() ? topic.ros_name : claim(topic.ros_name + suffix_for(form.type)),
      std::string(type.name),
      "cdr",
      {{"offered_qos_profiles", ""},
       {"topic_type_hash", std::string(type.hash)},
       {topic_key, topic.name}}};
  if (form.tensor_name) channel.metadata[tensor_name_key] = *form.tensor_name;
  if (form.channel_axis) channel.metadata[channel_axis_key] = "true";
  return topic.channels.emplace_back(form, file_.add_channel(channel, schema(form.type))).second;
}

void Recording::add(std::size_t topic, const Sample& sample, std::uint64_t log_time) {
  Topic& entry = topics_.at(topic);
  Form form = Form::of(sample);
  const auto has_form = [&](const auto& channel) { return channel.first == form; };
  if (entry.channels.size() >= max_forms && std::ranges::none_of(entry.channels, has_form)) {
    form = {};
  }
  const Encoded message = encode(form.type, sample, {.bgr = bgr_});
  file_.add_message(channel_for(entry, form), static_cast<std::uint32_t>(sample.sequence), log_time,
                    message.pieces());
}

void Recording::add_missed(std::span<const std::uint64_t> counts) {
  mcap::Metadata missed;
  for (std::size_t topic = 0; topic < counts.size(); ++topic) {
    if (counts[topic] > 0) missed[topics_.at(topic).name] = std::to_string(counts[topic]);
  }
  if (!missed.empty()) file_.add_metadata(missed_record, missed);
}

std::string without_leading_slashes(std::string_view topic) {
  return std::string(topic.substr(std::min(topic.find_first_not_of('/'), topic.size())));
}

std::string topic_of(const mcap::Channel& channel) {
  return without_leading_slashes(find_value(channel.metadata, topic_key).value_or(channel.topic));
}

void check_format_version(const mcap::Survey& file) {
  const auto record = file.metadata.find(format_record);
  if (record == file.metadata.end()) return;
  const std::string version = find_value(record->second, version_key).value_or("");
  if (version == format_version) return;
  detail::fail<Error>("it has the format version ", detail::quote(version),
                      ", but this tensorbus reads version ", format_version, ": use a newer one");
}

mcap::Metadata missed_in(const mcap::Survey& file) {
  const auto record = file.metadata.find(missed_record);
  return record == file.metadata.end() ? mcap::Metadata() : record->second;
}

}  // namespace tensorbus::ros
