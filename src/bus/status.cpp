#include "bus/status.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "bus/description.hpp"
#include "bus/latency.hpp"
#include "bus/wire.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t most_holders = 1024;
constexpr std::size_t longest_label = 64;

// Labels end up on a terminal.
std::string printable(std::string_view label) {
  std::string text(label);
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < 0x20 || c >= 0x7F; }, '?');
  return text;
}

void write_process(WireWriter& wire, const ProcessInfo& process) {
  wire.number(process.pid).text(process.name);
}

ProcessInfo read_process(WireReader& wire) {
  const auto pid = static_cast<int>(wire.number(INT32_MAX));
  return {pid, printable(wire.bytes(longest_label))};
}

}  // namespace

ProcessInfo describe_process(pid_t pid) {
  std::string name;
  // /proc may belong to another PID namespace, where only "self" means the same.
  const std::string folder = pid == getpid() ? "self" : std::to_string(pid);
  std::getline(std::ifstream("/proc/" + folder + "/comm"), name);
  return {pid, printable(name)};
}

std::string name_of(const ProcessInfo& process) {
  if (process.pid == 0) return "a process in another container";
  return concat("process ", process.pid, process.name.empty() ? "" : " (" + process.name + ")");
}

std::string write_status(const PublisherInfo& info, std::string_view last_description) {
  std::string bytes;
  WireWriter wire(bytes);
  write_process(wire, describe_process(getpid()));
  const PublisherStats& stats = info.stats;
  wire.text(info.device).number(info.keep_last);
  wire.number(stats.published).number(stats.bytes_published);
  wire.number(stats.bytes_copied).number(stats.pool_bytes).number(stats.memory_limit);
  wire.text(last_description);
  const std::size_t holders = std::min(info.holders.size(), most_holders);
  wire.number(holders);
  for (const HolderInfo& holder : std::span(info.holders).first(holders)) {
    write_process(wire, holder.process);
    wire.number(holder.subscriber_id)
        .number(holder.queued)
        .number(holder.held)
        .number(holder.bytes);
  }
  return bytes;
}

void read_status(std::string_view bytes, PublisherInfo& info) {
  WireReader wire(bytes);
  info.process = read_process(wire);
  info.device = printable(wire.bytes(longest_label));
  info.keep_last = wire.number(1) != 0;
  info.stats = {wire.number(), wire.number(), wire.number(), wire.number(), wire.number()};
  if (const std::string_view last = wire.bytes(bytes.size()); !last.empty()) {
    Description description;
    description.read(last);
    for (std::size_t i = 0; i < description.views.size(); ++i) {
      const TensorView& view = description.views[i];
      info.last_message.push_back({description.names[i], view.shape(), view.dtype()});
    }
  }
  info.holders.resize(wire.number(most_holders));
  for (HolderInfo& holder : info.holders) {
    const ProcessInfo process = read_process(wire);
    holder = {wire.number(), process, wire.number(), wire.number(), wire.number()};
  }
  info.responding = true;
}

std::string write_status(const SubscriberInfo& info) {
  std::string bytes;
  WireWriter wire(bytes);
  write_process(wire, describe_process(getpid()));
  const SubscriberStats& stats = info.stats;
  wire.number(stats.received).number(stats.dropped).number(stats.bytes_received);
  wire.number(stats.copies).number(stats.bytes_copied).number(stats.held);
  wire.number(info.latency.counts.size());
  for (const std::uint64_t count : info.latency.counts) wire.number(count);
  return bytes;
}

void read_status(std::string_view bytes, SubscriberInfo& info) {
  WireReader wire(bytes);
  info.process = read_process(wire);
  info.stats = {wire.number(), wire.number(), wire.number(),
                wire.number(), wire.number(), wire.number()};
  info.latency.counts.resize(wire.number(LatencyCounts::buckets));
  for (std::uint64_t& count : info.latency.counts) count = wire.number();
  info.responding = true;
}

}  // namespace tensorbus::detail
