#pragma once

// The compressions of chunks, by the names that MCAP gives them: "zstd", "lz4", or "" for none.

#include <memory>
#include <optional>
#include <string_view>

#include "ros/mcap/buffer.hpp"
#include "ros/mcap/format.hpp"

namespace tensorbus::mcap {

class Compressor {
 public:
  /// Null for "". Throws `ArgumentError` for an unknown name.
  static std::unique_ptr<Compressor> make(std::string_view name);
  virtual ~Compressor() = default;

  /// One frame of all the pieces, which have `size` bytes together. Valid until the next call.
  virtual Bytes compress(std::span<const Bytes> pieces, std::size_t size) = 0;
};

/// Gives only as much as it is asked for, so that data cannot choose how much memory it takes.
/// All its functions throw `Damaged`.
class Decompressor {
 public:
  /// `name` is "zstd" or "lz4".
  static std::unique_ptr<Decompressor> make(std::string_view name, Bytes input);
  virtual ~Decompressor() = default;

  /// The next bytes, exactly as many as `output` holds.
  void read(std::span<std::byte> output);
  /// Checks that nothing is left.
  void finish();

 protected:
  struct Step {
    std::size_t taken;
    std::size_t given;
    bool frame_ended;
  };

  explicit Decompressor(Bytes input) : input_(input) {}

 private:
  virtual Step step(Bytes input, std::span<std::byte> output) = 0;
  std::size_t read_some(std::span<std::byte> output);

  Bytes input_;
  bool frame_ended_ = true;
};

/// A message that `ros2 bag` compressed on its own, as a zstd frame; nothing for any other.
/// Throws `Damaged`.
std::optional<Buffer> decompress_message(Bytes message, std::size_t limit = max_chunk_bytes);

}  // namespace tensorbus::mcap
