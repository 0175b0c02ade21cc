#include "bus/peer_name.hpp"

#include <sys/random.h>

#include <charconv>

#include "bus/names.hpp"

namespace tensorbus::detail {
namespace {

// Takes a hexadecimal number, and the mark after it, from the front of `text`.
bool take_number(std::string_view& text, char mark, std::uint64_t& value) {
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (parsed.ec != std::errc{} || parsed.ptr == end || *parsed.ptr != mark) return false;
  text = {parsed.ptr + 1, end};
  return true;
}

bool take_details(std::string_view& text, PeerName& name) {
  std::uint64_t depth = 0;
  std::uint64_t held = 0;
  std::uint64_t lossless = 0;
  if (!take_number(text, '-', name.id) || !take_number(text, '-', depth) ||
      !take_number(text, '-', held) || !take_number(text, '-', lossless) ||
      !take_number(text, '.', name.device)) {
    return false;
  }
  name.ring = {depth, held};
  name.delivery = lossless ? Delivery::lossless : Delivery::latest;
  return depth >= 1 && depth <= limits::depth && held >= 1 && held <= limits::held;
}

}  // namespace

std::string PeerName::file_name() const {
  std::string text{static_cast<char>(role), '.'};
  const auto add = [&](std::uint64_t value, char mark) {
    std::array<char, 16> digits{};
    text.append(digits.data(), std::to_chars(digits.data(), digits.data() + 16, value, 16).ptr);
    text += mark;
  };
  add(version, '.');
  add(id, '-');
  add(ring.depth, '-');
  add(ring.max_held, '-');
  add(delivery == Delivery::lossless, '-');
  add(device, '.');
  return text + to_file_name(topic);
}

std::optional<PeerName> PeerName::parse(std::string_view file_name) {
  if (!file_name.starts_with("p.") && !file_name.starts_with("s.")) return {};
  PeerName name{.role = static_cast<Role>(file_name[0])};
  std::string_view rest = file_name.substr(2);
  if (!take_number(rest, '.', name.version)) return {};
  if (name.version == protocol_version) {
    if (!take_details(rest, name)) return {};
  } else {
    const std::size_t mark = rest.find('.');
    if (mark == std::string_view::npos) return {};
    rest.remove_prefix(mark + 1);
  }
  if (rest.empty() || !is_text(rest)) return {};
  name.topic = from_file_name(rest);
  return name;
}

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (getrandom(&id, sizeof id, 0) != sizeof id) {
    if (errno != EINTR) fail_system("draw a random number");
  }
  return id;
}

}  // namespace tensorbus::detail
