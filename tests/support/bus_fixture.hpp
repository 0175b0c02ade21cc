#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "support/child.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus::testing {

using namespace std::chrono_literals;

/// Long enough for a busy machine. No test measures speed.
inline constexpr auto patiently = 30s;
inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// A sanitizer keeps memory and makes system calls of its own.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENSORBUS_SANITIZED
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

/// Gives each test, and its children, a bus of their own.
class BusTest : public ::testing::Test {
 protected:
  BusTest();
  ~BusTest() override;

  std::size_t socket_files() const;

  std::string folder_;
};

/// Word `i` of the frame that `seed` stands for.
constexpr std::uint32_t frame_word(std::uint32_t seed, std::size_t i) {
  return seed * 2654435761U + static_cast<std::uint32_t>(i) * 40503U + 1;
}
/// These take uint32 tensors. `is_frame` downloads one that lies on a GPU.
void fill_frame(const Tensor& tensor, std::uint32_t seed);
bool is_frame(const TensorView& view, std::uint32_t seed, const Stream& stream = {});
void send_frame(Publisher& publisher, std::uint32_t seed, std::size_t bytes = 256,
                const SendOptions& options = {.timeout = patiently});

/// The next message. Throws if none comes.
Message next(Subscriber& subscriber, const Stream& stream = {});

/// Polls for what another thread or process brings about.
bool eventually(const std::function<bool()>& condition);

struct Footprint {
  std::size_t descriptors = 0;
  std::size_t mappings = 0;  // Of tensorbus's shared memory.
  std::size_t mapped_bytes = 0;
  std::size_t private_bytes = 0;
};
Footprint footprint(pid_t pid = getpid());

::testing::AssertionResult mentions(std::string_view text,
                                    std::initializer_list<std::string_view> words);

/// Whether `call` throws `Exception` with a message that has all of `words`.
template <class Exception>
::testing::AssertionResult throws(const std::function<void()>& call,
                                  std::initializer_list<std::string_view> words = {}) {
  try {
    call();
  } catch (const Exception& error) {
    return mentions(error.what(), words);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tensorbus::testing
