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

/// Gives the bytes of a chunk's records in turn. It decompresses only so far ahead of them, so that
/// a chunk of nonsense is found out early.
class RecordBytes {
 public:
  explicit RecordBytes(Bytes plain) : all_(plain), ready_(plain.size()) {}
  RecordBytes(std::unique_ptr<Decompressor> decompressor, std::span<std::byte> output)
      : decompressor_(std::move(decompressor)), output_(output), all_(output) {}

  Bytes take(uint64_t size) {
    if (size > all_.size() - taken_) throw Damaged("a record passes the end of its chunk");
    if (taken_ + size > ready_) {
      // Enough for a 4K frame: with room for a whole chunk, zstd spares itself a copy.
      constexpr std::size_t ahead = std::size_t{32} << 20;
      const std::size_t until = std::min(taken_ + size + ahead, all_.size());
      decompressor_->read(output_.subspan(ready_, until - ready_));
      ready_ = until;
      if (ready_ == all_.size()) decompressor_->finish();
    }
    taken_ += size;
    return all_.subspan(taken_ - size, size);
  }
  bool done() const { return taken_ == all_.size(); }
  Bytes all() const { return all_; }

 private:
  std::unique_ptr<Decompressor> decompressor_;
  std::span<std::byte> output_;
  Bytes all_;
  std::size_t ready_ = 0;
  std::size_t taken_ = 0;
};

void visit_records(RecordBytes bytes, std::uint32_t crc, const Visitor& visit) {
  while (!bytes.done()) {
    FieldReader prefix(bytes.take(prefix_bytes));
    const Op op = prefix.get<Op>();
    if (op == Op::invalid) throw Damaged("it holds something that is no record");
    visit(op, bytes.take(prefix.get<uint64_t>()));
  }
  if (crc != 0 && crc != crc32(0, bytes.all())) throw Damaged("its checksum does not match");
}

Buffer read_chunk(Buffer chunk, std::size_t limit, const Visitor& visit) {
  FieldReader fields(chunk.bytes());
  fields.raw(16);  // Its times.
  const auto size = fields.get<uint64_t>();
  const auto crc = fields.get<std::uint32_t>();
  const std::string_view compression = fields.string();
  const Bytes stored = fields.raw(fields.get<uint64_t>());
  if (compression.empty()) {
    if (size != stored.size()) throw Damaged("it has another size than it declares");
    visit_records(RecordBytes(stored), crc, visit);
    return chunk;
  }
  if (size > limit) {
    fail<Damaged>("its ", format_bytes(stored.size()), " would decompress to ", format_bytes(size),
                  ", more than the limit of ", format_bytes(limit));
  }
  Buffer records(size);
  visit_records({Decompressor::make(compression, stored), records.bytes()}, crc, visit);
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

Buffer read_block(const File& file, uint64_t offset, std::size_t limit, const Visitor& visit) {
  const Record record = record_at(file, offset, file.size());
  if (record.op != Op::chunk && record.op != Op::message) throw Damaged("no chunk starts there");
  // Compression makes noise a little larger.
  Buffer fields = read_fields(file, record, limit + limit / 64);
  if (record.op == Op::chunk) return read_chunk(std::move(fields), limit, visit);
  visit(record.op, fields.bytes());
  return fields;
}

}  // namespace tensorbus::mcap
