#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ros/mcap/compression.hpp"
#include "ros/mcap/file.hpp"

namespace tensorbus::mcap {

struct WriterOptions {
  std::string compression = "zstd";
  bool replace = false;
  /// A chunk is written once it has this many bytes, uncompressed.
  std::size_t chunk_bytes = std::size_t{1} << 20;
};

/// Writes an indexed file of the profile `ros2`. Schemas and channels lie outside the chunks, so
/// that each chunk can be read whatever happens to another.
///
/// A write that fails throws `Error`, and is taken back, with the messages of its chunk. `finish`
/// may then still find room.
class Writer {
 public:
  Writer(const std::string& path, const WriterOptions& options);

  /// `schema` is the `ros2msg` definition of the channel's type.
  std::uint16_t add_channel(const Channel& channel, std::string_view schema);
  void add_metadata(std::string_view name, const Metadata& metadata);
  /// Log times must not fall. Throws `LimitError` for a message that no chunk can hold.
  void add_message(std::uint16_t channel, std::uint32_t sequence, std::uint64_t log_time,
                   std::span<const Bytes> pieces);

  /// Writes the open chunk, if there is one.
  void flush() { write_chunk({}); }
  /// Writes the open chunk and the summary, and waits for the disk.
  void finish();

  /// Those that are in the file, not those of the open chunk.
  std::uint64_t message_count() const { return message_count_; }
  std::uint64_t size() const { return file_.size(); }

 private:
  struct OpenChunk {
    FieldWriter records;
    std::map<std::uint16_t, FieldWriter> indexes;  // Each message's time and offset, by channel.
    std::uint64_t start_time = 0;
    std::uint64_t end_time = 0;
  };

  void write_chunk(std::span<const Bytes> last_pieces);
  void write_summary();
  FieldWriter statistics() const;
  template <class Write>
  void wholly_or_not_at_all(Write write);

  WriterOptions options_;
  std::unique_ptr<Compressor> compressor_;
  File file_;
  File chunk_indexes_;  // They grow with the file, so they wait on the disk.
  bool torn_ = false;   // A failed write could not be taken back.
  std::chrono::steady_clock::time_point last_sync_;
  OpenChunk chunk_;

  FieldWriter schemas_;
  FieldWriter channels_;
  FieldWriter metadata_indexes_;
  std::map<std::string, std::uint16_t> schema_ids_;
  std::vector<std::uint64_t> channel_counts_;  // Channel ids start at 1.
  std::uint64_t message_count_ = 0;
  std::uint32_t metadata_count_ = 0;
  std::uint32_t chunk_count_ = 0;
  std::uint64_t start_time_ = 0;
  std::uint64_t end_time_ = 0;
};

}  // namespace tensorbus::mcap
