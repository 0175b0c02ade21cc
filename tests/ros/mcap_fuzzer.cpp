// A libFuzzer target for MCAP files. A survey may throw `Error`, and a reader `Damaged`, after
// which it must still come to an end. Anything else is a finding.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "ros/mcap/reader.hpp"
#include "ros/recording.hpp"

namespace tensorbus::mcap {
namespace {

constexpr std::size_t chunk_limit = 65536;

File file_with(Bytes bytes) {
  static const int descriptor = ::memfd_create("mcap_fuzzer", 0);
  const auto size = static_cast<ssize_t>(bytes.size());
  if (::pwrite(descriptor, bytes.data(), bytes.size(), 0) != size) std::abort();
  if (::ftruncate(descriptor, size) != 0) std::abort();
  return File::open("/proc/self/fd/" + std::to_string(descriptor));
}

/// False at the end.
bool read_one(Reader& reader) {
  try {
    const std::optional<Message> message = reader.next();
    if (!message) return false;
    // A copy, since the sanitizer does not see into the libraries.
    const std::vector<std::byte> data(message->data.begin(), message->data.end());
    decompress_message(data, chunk_limit);
    return true;
  } catch (const Damaged&) {
    return true;
  }
}

void read_all(const File& file) {
  Survey found;
  try {
    found = survey(file, chunk_limit);
    ros::check_format_version(found);
  } catch (const Error&) {
    return;
  }
  for (const auto& [id, channel] : found.channels) {
    ros::topic_of(channel);
    ros::Form::of(channel);
  }
  for (Reader reader(file, found, chunk_limit); read_one(reader);) continue;
}

}  // namespace
}  // namespace tensorbus::mcap

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tensorbus::mcap;
  read_all(file_with(std::as_bytes(std::span(data, size))));
  return 0;
}
