#include "bus/names.hpp"

#include <algorithm>
#include <cstdint>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/message.hpp"

namespace tensorbus::detail {
namespace {

std::string with_replaced(std::string_view text, char from, char to) {
  std::string replaced(text);
  std::replace(replaced.begin(), replaced.end(), from, to);
  return replaced;
}

}  // namespace

bool is_text(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto first = static_cast<unsigned char>(text[at++]);
    if (first == 0) return false;
    if (first < 0x80) continue;
    if (first < 0xC2 || first > 0xF4) return false;
    const std::size_t more = first < 0xE0 ? 1 : first < 0xF0 ? 2 : 3;
    if (text.size() - at < more) return false;
    std::uint32_t point = first & (0x3FU >> more);
    for (const char next : text.substr(at, more)) {
      if ((next & 0xC0) != 0x80) return false;
      point = point << 6 | (next & 0x3F);
    }
    at += more;
    const bool overlong = (more == 2 && point < 0x800) || (more == 3 && point < 0x10000);
    if (overlong || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return false;
  }
  return true;
}

void check_name(std::string_view name, const char* what) {
  if (name.size() > limits::name_bytes) {
    fail<ArgumentError>(what, " may have at most ", limits::name_bytes, " bytes, not ",
                        name.size());
  }
  if (!is_text(name)) fail<ArgumentError>(what, " must be UTF-8 with no NUL character");
}

std::string canonical_topic(std::string_view topic) {
  topic.remove_prefix(std::min(topic.find_first_not_of('/'), topic.size()));
  if (topic.empty()) throw ArgumentError("a topic needs a name, such as 'camera/left'");
  if (topic.size() > limits::topic_bytes) {
    fail<ArgumentError>("a topic's name may have at most ", limits::topic_bytes, " bytes, not ",
                        topic.size());
  }
  check_name(topic, "a topic's name");
  const auto is_barred = [](unsigned char c) { return c < 0x20 || c == 0x7F || c == '\\'; };
  if (std::any_of(topic.begin(), topic.end(), is_barred)) {
    fail<ArgumentError>("the topic ", quote(topic), " has a backslash or a control character");
  }
  return std::string(topic);
}

std::string to_file_name(std::string_view name) { return with_replaced(name, '/', '\\'); }
std::string from_file_name(std::string_view name) { return with_replaced(name, '\\', '/'); }

}  // namespace tensorbus::detail
