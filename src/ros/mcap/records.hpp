#pragma once

// Reading single records. All of these throw `Damaged`.

#include <cstdint>
#include <functional>
#include <optional>

#include "ros/mcap/buffer.hpp"
#include "ros/mcap/file.hpp"

namespace tensorbus::mcap {

/// Where a record lies in a file.
struct Record {
  Op op = Op::invalid;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  // Of its fields.

  std::uint64_t end() const { return offset + prefix_bytes + length; }
};

/// The record at `offset`, which must end by `end`.
Record record_at(const File& file, std::uint64_t offset, std::uint64_t end);

/// Its fields, which may have `limit` bytes at most.
Buffer read_fields(const File& file, const Record& record, std::size_t limit);

/// What is read from a file at one go: a chunk, or a message outside any chunk.
struct Block {
  std::uint64_t start_time = 0;
  std::uint64_t end_time = 0;
  std::uint64_t offset = 0;
};

/// The block that a chunk or a message is, or that a chunk index names. Nothing for other records.
std::optional<Block> block_of(const File& file, const Record& record);

using Visitor = std::function<void(Op, Bytes fields)>;

/// Calls `visit` for each record of the block at `offset`, and returns the memory that their fields
/// lie in. The checksum is compared last, so nothing that was visited counts if this throws.
/// `limit` is the most that the block may hold, uncompressed.
Buffer read_block(const File& file, std::uint64_t offset, std::size_t limit, const Visitor& visit);

}  // namespace tensorbus::mcap
