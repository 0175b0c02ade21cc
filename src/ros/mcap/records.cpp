#include "ros/mcap/records.hpp"

#include <algorithm>
#include <array>

#include "ros/mcap/compression.hpp"
#include "tensor/text.hpp"

namespace tensorbus::mcap {
namespace {

using detail::fail;
using detail::format_bytes;
using std::uint64_t;

/// Decompresses a little ahead of the records, so that a chunk of nonsense is found out early.
class Inflation {
 public:
  Inflation(std::string_view compression, Bytes stored, std::span<std::byte> output)
      : decompressor_(Decompressor::make(compression, stored)), output_(output) {}

  Bytes take(uint64_t size) {
    if (size > output_.size() - taken_) throw Damaged("a record passes the end of its chunk");
    if (taken_ + size > ready_) {
      constexpr std::size_t ahead = std::size_t{4} << 20;
      const std::size_t until = std::min(taken_ + size + ahead, output_.size());
      decompressor_->read(output_.subspan(ready_, until - ready_));
      ready_ = until;
      if (ready_ == output_.size()) decompressor_->finish();
    }
    taken_ += size;
    return output_.subspan(taken_ - size, size);
  }
  bool done() const { return taken_ == output_.size(); }

 private:
  std::unique_ptr<Decompressor> decompressor_;
  std::span<std::byte> output_;
  std::size_t ready_ = 0;
  std::size_t taken_ = 0;
};

Buffer read_chunk(Bytes chunk, std::size_t limit, const std::function<void(Op, Bytes)>& visit) {
  FieldReader fields(chunk);
  fields.raw(16);  // Its times.
  const auto size = fields.get<uint64_t>();
  const auto crc = fields.get<std::uint32_t>();
  const std::string_view compression = fields.string();
  const Bytes stored = fields.raw(fields.get<uint64_t>());
  if (size > limit) {
    fail<Damaged>("its ", format_bytes(stored.size()), " would decompress to ", format_bytes(size),
                  ", more than the limit of ", format_bytes(limit));
  }
  Buffer records(size);
  for (Inflation inflation(compression, stored, records.bytes()); !inflation.done();) {
    FieldReader prefix(inflation.take(prefix_bytes));
    const Op op = prefix.get<Op>();
    if (op == Op::invalid) throw Damaged("it holds something that is no record");
    visit(op, inflation.take(prefix.get<uint64_t>()));
  }
  if (crc != 0 && crc != crc32(0, records.bytes())) throw Damaged("its checksum does not match");
  return records;
}

}  // namespace

Record record_at(const File& file, uint64_t offset, uint64_t end) {
  if (offset > end || end - offset < prefix_bytes) throw Damaged("the record is cut off");
  std::array<std::byte, prefix_bytes> prefix{};
  file.read(offset, prefix);
  FieldReader fields(prefix);
  const Record record{fields.get<Op>(), offset, fields.get<uint64_t>()};
  if (record.op == Op::invalid) throw Damaged("no record starts there");
  if (record.length > end - offset - prefix_bytes) throw Damaged("the record is cut off");
  return record;
}

Buffer read_fields(const File& file, const Record& record, std::size_t limit) {
  if (record.length > limit) {
    fail<Damaged>("a record has ", format_bytes(record.length), ", more than the limit of ",
                  format_bytes(limit));
  }
  Buffer fields(record.length);
  file.read(record.offset + prefix_bytes, fields.bytes());
  return fields;
}

std::optional<Block> block_of(const File& file, const Record& record) {
  if (record.op != Op::chunk && record.op != Op::message && record.op != Op::chunk_index) return {};
  std::array<std::byte, 24> start{};
  const auto known = std::span(start).first(std::min(start.size(), record.length));
  file.read(record.offset + prefix_bytes, known);
  FieldReader fields(known);
  if (record.op == Op::message) {
    fields.raw(6);  // Its channel and sequence.
    const auto time = fields.get<uint64_t>();
    return Block{time, time, record.offset};
  }
  return Block{fields.get<uint64_t>(), fields.get<uint64_t>(),
               record.op == Op::chunk ? record.offset : fields.get<uint64_t>()};
}

Buffer read_block(const File& file, uint64_t offset, std::size_t limit,
                  const std::function<void(Op, Bytes)>& visit) {
  const Record record = record_at(file, offset, file.size());
  if (record.op != Op::chunk && record.op != Op::message) throw Damaged("no chunk starts there");
  // Compression makes noise a little larger.
  Buffer fields = read_fields(file, record, limit + limit / 64);
  if (record.op == Op::chunk) return read_chunk(fields.bytes(), limit, visit);
  visit(record.op, fields.bytes());
  return fields;
}

}  // namespace tensorbus::mcap
