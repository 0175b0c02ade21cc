#include "tensorbus/message.hpp"

#include <algorithm>
#include <chrono>

#include "bus/contents.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

using detail::fail;

std::string listed(std::span<const std::string> names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + detail::quote(name);
  return list;
}

}  // namespace

std::int64_t detail::now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

detail::Contents& Message::contents() const {
  if (!contents_) fail<ArgumentError>("this message has been moved from");
  return static_cast<detail::Contents&>(*contents_);
}

std::uint64_t Message::sequence() const { return contents().sequence; }
std::int64_t Message::stamp_ns() const { return contents().stamp_ns; }
const std::string& Message::frame_id() const { return contents().frame_id; }
std::span<const std::string> Message::names() const { return contents().names; }

Tensor Message::at(std::size_t index) const {
  const detail::Contents& all = contents();
  if (index >= all.views.size()) {
    fail<ArgumentError>("the message has ", all.views.size(), " tensors, so none at index ", index);
  }
  if (all.is_inherited()) {
    fail<Error>("this message belongs to the parent process, which may release it at any time; ",
                "copy what the child needs before fork()");
  }
  return Tensor(all.views[index], contents_);
}

Tensor Message::tensor() const {
  if (size() != 1) {
    fail<ArgumentError>("the message has ", size(), " tensors; name one of ", listed(names()));
  }
  return at(0);
}

Tensor Message::operator[](std::string_view name) const {
  const auto all = names();
  const auto found = std::find(all.begin(), all.end(), name);
  if (found == all.end()) {
    fail<ArgumentError>("the message has no tensor ", detail::quote(name), ", only ", listed(all));
  }
  return at(found - all.begin());
}

}  // namespace tensorbus
