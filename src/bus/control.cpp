#include "bus/control.hpp"

#include <array>
#include <vector>

#include "bus/wire.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t longest_refusal = 4096;

// Each packet's fields in their order on the wire, for writing and reading alike.
using Fields = std::vector<std::uint64_t*>;
Fields fields(Hello& hello) {
  return {&hello.publisher_id, &hello.is_local, &hello.device, &hello.copied, &hello.pool_limit};
}
Fields fields(SegmentAdded& added) { return {&added.id, &added.size}; }
Fields fields(SegmentRetired& retired) { return {&retired.id}; }
Fields fields(Introduction& introduction) { return {&introduction.subscriber_id}; }
Fields fields(StatusRequest& /*request*/) { return {}; }

Fields fields_of(Control& control) {
  return std::visit([](auto& packet) { return fields(packet); }, control);
}

}  // namespace

std::string write_control(Control control) {
  std::string bytes;
  WireWriter wire(bytes);
  wire.number(protocol_version).number(control.index());
  for (const std::uint64_t* field : fields_of(control)) wire.number(*field);
  return bytes;
}

Control read_control(std::string_view bytes) {
  static constexpr std::array<Control, std::variant_size_v<Control>> kinds{
      Hello{}, SegmentAdded{}, SegmentRetired{}, Introduction{}, StatusRequest{}};
  WireReader wire(bytes);
  if (const std::uint64_t version = wire.number(); version != protocol_version) {
    fail<Malformed>("it speaks protocol version ", version, ", not ", protocol_version);
  }
  Control control = kinds[wire.number(kinds.size() - 1)];
  for (std::uint64_t* field : fields_of(control)) *field = wire.number();
  return control;
}

std::string write_refusal(std::string_view reason) {
  std::string bytes;
  WireWriter(bytes).text(reason.substr(0, longest_refusal));
  return bytes;
}

std::string read_refusal(std::string_view bytes) {
  return std::string(WireReader(bytes).text(longest_refusal));
}

}  // namespace tensorbus::detail
