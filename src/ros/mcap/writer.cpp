#include "ros/mcap/writer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "tensor/text.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::mcap {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

constexpr std::size_t index_entry_bytes = 16;

std::size_t size_of(std::span<const Bytes> pieces) {
  std::size_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  return size;
}

FieldWriter record(Op op, const FieldWriter& fields, std::size_t more = 0) {
  return FieldWriter().record(op, fields, more);
}

}  // namespace

template <class Write>
void Writer::wholly_or_not_at_all(Write write) {
  if (torn_) throw Error("an earlier write has failed");
  const uint64_t file_size = file_.size();
  const uint64_t index_size = chunk_indexes_.size();
  try {
    write();
  } catch (const Error&) {
    torn_ = !file_.truncate(file_size) || !chunk_indexes_.truncate(index_size);
    throw;
  }
}

Writer::Writer(const std::string& path, const WriterOptions& options)
    : options_(options),
      compressor_(Compressor::make(options.compression)),
      file_(File::create(path, options.replace)),
      chunk_indexes_(File::scratch(path)) {
  const std::string library = detail::concat("tensorbus ", version());
  FieldWriter start;
  start.raw(bytes_of(magic)).record(Op::header, FieldWriter().string("ros2").string(library));
  file_.append(start.bytes());
}

uint16_t Writer::add_channel(const Channel& channel, std::string_view schema) {
  if (channel_counts_.size() == std::numeric_limits<uint16_t>::max()) {
    throw Error("an MCAP file holds at most 65535 channels");
  }
  if (!schema_ids_.contains(channel.type)) {
    const auto id = static_cast<uint16_t>(schema_ids_.size() + 1);
    const FieldWriter written = record(
        Op::schema,
        FieldWriter().put<uint16_t>(id).string(channel.type).string("ros2msg").string(schema));
    wholly_or_not_at_all([&] { file_.append(written.bytes()); });
    schemas_.raw(written.bytes());
    schema_ids_[channel.type] = id;
  }
  const auto id = static_cast<uint16_t>(channel_counts_.size() + 1);
  FieldWriter fields;
  fields.put<uint16_t>(id).put<uint16_t>(schema_ids_[channel.type]);
  fields.string(channel.topic).string(channel.encoding).map(channel.metadata);
  const FieldWriter written = record(Op::channel, fields);
  wholly_or_not_at_all([&] { file_.append(written.bytes()); });
  channels_.raw(written.bytes());
  channel_counts_.push_back(0);
  return id;
}

void Writer::add_metadata(std::string_view name, const Metadata& metadata) {
  const uint64_t offset = file_.size();
  const FieldWriter written = record(Op::metadata, FieldWriter().string(name).map(metadata));
  wholly_or_not_at_all([&] { file_.append(written.bytes()); });
  metadata_indexes_.record(
      Op::metadata_index,
      FieldWriter().put<uint64_t>(offset).put<uint64_t>(written.size()).string(name));
  ++metadata_count_;
}

void Writer::add_message(uint16_t channel, uint32_t sequence, uint64_t log_time,
                         std::span<const Bytes> pieces) {
  const std::size_t size = size_of(pieces);
  const std::size_t record_size = prefix_bytes + message_field_bytes + size;
  if (record_size > max_chunk_bytes) {
    detail::fail<LimitError>("it has ", detail::format_bytes(size),
                             ", but a recorded message has "
                             "less than ",
                             detail::format_bytes(max_chunk_bytes));
  }
  if (chunk_.records.size() + record_size > max_chunk_bytes) flush();

  if (chunk_.indexes.empty()) chunk_.start_time = log_time;
  chunk_.end_time = log_time;
  chunk_.indexes[channel].put<uint64_t>(log_time).put<uint64_t>(chunk_.records.size());
  chunk_.records.put<Op>(Op::message).put<uint64_t>(message_field_bytes + size);
  chunk_.records.put<uint16_t>(channel).put<uint32_t>(sequence);
  chunk_.records.put<uint64_t>(log_time).put<uint64_t>(log_time);
  // The message that fills a chunk, as every camera frame does, is compressed from where it lies.
  if (chunk_.records.size() + size >= options_.chunk_bytes) return write_chunk(pieces);
  for (const Bytes piece : pieces) chunk_.records.raw(piece);
}

void Writer::write_chunk(std::span<const Bytes> last_pieces) {
  if (chunk_.indexes.empty()) return;
  const OpenChunk chunk = std::exchange(chunk_, {});
  std::vector<Bytes> pieces{chunk.records.bytes()};
  pieces.insert(pieces.end(), last_pieces.begin(), last_pieces.end());
  const std::size_t size = size_of(pieces);
  uint32_t crc = 0;
  for (const Bytes piece : pieces) crc = crc32(crc, piece);
  if (compressor_) pieces = {compressor_->compress(pieces, size)};
  const std::size_t stored = size_of(pieces);

  FieldWriter fields;
  fields.put<uint64_t>(chunk.start_time).put<uint64_t>(chunk.end_time).put<uint64_t>(size);
  fields.put<uint32_t>(crc).string(options_.compression).put<uint64_t>(stored);
  const FieldWriter head = record(Op::chunk, fields, stored);
  const uint64_t offset = file_.size();
  const uint64_t length = head.size() + stored;

  FieldWriter message_indexes;
  FieldWriter index_offsets;
  for (const auto& [channel, entries] : chunk.indexes) {
    index_offsets.put<uint16_t>(channel).put<uint64_t>(offset + length + message_indexes.size());
    message_indexes.record(Op::message_index,
                           FieldWriter().put<uint16_t>(channel).sized(entries.bytes()));
  }
  FieldWriter index;
  index.put<uint64_t>(chunk.start_time).put<uint64_t>(chunk.end_time);
  index.put<uint64_t>(offset).put<uint64_t>(length);
  index.sized(index_offsets.bytes()).put<uint64_t>(message_indexes.size());
  index.string(options_.compression).put<uint64_t>(stored).put<uint64_t>(size);

  wholly_or_not_at_all([&] {
    file_.append(head.bytes());
    for (const Bytes piece : pieces) file_.append(piece);
    file_.append(message_indexes.bytes());
    chunk_indexes_.append(record(Op::chunk_index, index).bytes());
  });

  if (chunk_count_++ == 0) start_time_ = chunk.start_time;
  end_time_ = chunk.end_time;
  for (const auto& [channel, entries] : chunk.indexes) {
    channel_counts_.at(channel - 1) += entries.size() / index_entry_bytes;
    message_count_ += entries.size() / index_entry_bytes;
  }
  const auto now = std::chrono::steady_clock::now();
  if (now - last_sync_ < std::chrono::milliseconds(250)) return;
  last_sync_ = now;
  file_.start_sync();
}

FieldWriter Writer::statistics() const {
  FieldWriter counts;
  uint16_t channel = 0;
  for (const uint64_t count : channel_counts_) counts.put<uint16_t>(++channel).put<uint64_t>(count);
  FieldWriter fields;
  fields.put<uint64_t>(message_count_).put<uint16_t>(schema_ids_.size());
  fields.put<uint32_t>(channel_counts_.size()).put<uint32_t>(0);  // There are no attachments.
  fields.put<uint32_t>(metadata_count_).put<uint32_t>(chunk_count_);
  fields.put<uint64_t>(start_time_).put<uint64_t>(end_time_).sized(counts.bytes());
  return record(Op::statistics, fields);
}

void Writer::write_summary() {
  // The data section has no checksum, since each chunk has its own.
  file_.append(record(Op::data_end, FieldWriter().put<uint32_t>(0)).bytes());
  const uint64_t summary_start = file_.size();
  uint32_t crc = 0;
  const auto append = [&](Bytes bytes) {
    crc = crc32(crc, bytes);
    file_.append(bytes);
  };
  FieldWriter offsets;
  uint64_t group_start = summary_start;
  const auto end_group = [&](Op op) {
    const uint64_t start = std::exchange(group_start, file_.size());
    if (start == group_start) return;
    offsets.record(Op::summary_offset, FieldWriter().put<Op>(op).put<uint64_t>(start).put<uint64_t>(
                                           group_start - start));
  };
  const auto add_group = [&](Op op, const FieldWriter& records) {
    append(records.bytes());
    end_group(op);
  };

  add_group(Op::schema, schemas_);
  add_group(Op::channel, channels_);
  add_group(Op::statistics, statistics());
  const Buffer buffer(std::size_t{64} << 10);
  for (uint64_t at = 0; at < chunk_indexes_.size(); at += buffer.size()) {
    const auto part = buffer.bytes().first(std::min(buffer.size(), chunk_indexes_.size() - at));
    chunk_indexes_.read(at, part);
    append(part);
  }
  end_group(Op::chunk_index);
  add_group(Op::metadata_index, metadata_indexes_);

  append(offsets.bytes());
  append(record(Op::footer, FieldWriter().put<uint64_t>(summary_start).put<uint64_t>(group_start),
                sizeof crc)
             .bytes());
  file_.append(FieldWriter().put<uint32_t>(crc).raw(bytes_of(magic)).bytes());
}

void Writer::finish() {
  flush();
  wholly_or_not_at_all([this] { write_summary(); });
  file_.sync();
}

}  // namespace tensorbus::mcap
