#include "support/bus_fixture.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

namespace tensorbus::testing {

namespace fs = std::filesystem;

BusTest::BusTest() : folder_(fs::temp_directory_path() / "tensorbus-test-XXXXXX") {
  if (!mkdtemp(folder_.data())) throw std::runtime_error("cannot make a runtime folder");
  setenv("TENSORBUS_RUNTIME_DIR", folder_.c_str(), 1);
  unsetenv("TENSORBUS_DOMAIN");
  unsetenv("TENSORBUS_GROUP");
}

BusTest::~BusTest() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::size_t BusTest::socket_files() const {
  std::size_t count = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder_))
    count += !entry.is_directory();
  return count;
}

void fill_frame(const Tensor& tensor, std::uint32_t seed) {
  auto* words = static_cast<std::uint32_t*>(tensor.mutable_data());
  const auto count = static_cast<std::size_t>(tensor.size());
  for (std::size_t i = 0; i < count; ++i) words[i] = frame_word(seed, i);
}

bool is_frame(const TensorView& view, std::uint32_t seed, const Stream& stream) {
  if (!view.device().is_cpu()) {
    std::vector<std::uint32_t> words(view.size());
    const TensorView downloaded(words.data(), view.shape(), dtypes::uint32);
    copy(downloaded, view, stream);
    stream.synchronize();
    return is_frame(downloaded, seed);
  }
  const auto* words = static_cast<const std::uint32_t*>(view.data());
  std::uint32_t difference = 0;
  const auto count = static_cast<std::size_t>(view.size());
  for (std::size_t i = 0; i < count; ++i) difference |= words[i] ^ frame_word(seed, i);
  return view.dtype() == dtypes::uint32 && difference == 0;
}

void send_frame(Publisher& publisher, std::uint32_t seed, std::size_t bytes,
                const SendOptions& options) {
  const Dims shape{static_cast<std::int64_t>(bytes / 4)};
  if (!publisher.device().is_cpu()) {
    const Tensor frame = allocate(shape, dtypes::uint32);
    fill_frame(frame, seed);
    return publisher.send(frame, options);
  }
  Loan loan = publisher.loan(shape, dtypes::uint32, options);
  fill_frame(loan.tensor(), seed);
  loan.publish();
}

Message next(Subscriber& subscriber, const Stream& stream) {
  if (auto message = subscriber.receive(patiently, stream)) return *message;
  throw std::runtime_error("no message came");
}

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + patiently;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

Footprint footprint(pid_t pid) {
  const fs::path process = fs::path("/proc") / std::to_string(pid);
  Footprint found;
  found.descriptors = std::distance(fs::directory_iterator(process / "fd"), {});
  std::ifstream maps(process / "maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:tensorbus") == std::string::npos) continue;
    ++found.mappings;
    found.mapped_bytes +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  std::ifstream status(process / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("RssAnon:")) found.private_bytes = std::stoull(line.substr(8)) * 1024;
  }
  return found;
}

::testing::AssertionResult mentions(std::string_view text,
                                    std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (text.find(word) == std::string_view::npos) {
      return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << word << '"';
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tensorbus::testing
