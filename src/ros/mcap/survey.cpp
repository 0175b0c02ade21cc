#include "ros/mcap/survey.hpp"

#include <algorithm>
#include <utility>

#include "tensor/text.hpp"

namespace tensorbus::mcap {
namespace {

using detail::concat;
using detail::fail;
using std::uint16_t;
using std::uint64_t;

/// Of a record that describes a file, as opposed to those with messages; and of all channels.
constexpr std::size_t max_description_bytes = std::size_t{16} << 20;
constexpr std::size_t max_runs = std::size_t{1} << 20;
constexpr std::string_view ours = "tensorbus";

std::string text_at(const File& file, uint64_t offset, std::size_t size) {
  std::string text(std::min(size, file.size() - offset), '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void check_magic(const File& file) {
  const std::string start = text_at(file, 0, 16);
  if (start.starts_with(magic)) return;
  if (start.empty()) throw Error("it is empty");
  if (start.size() >= magic.size() && start.starts_with(magic.substr(0, 5)) && start[5] != '0') {
    fail<Error>("it is of MCAP version ", detail::quote(start.substr(5, 1)),
                ", which is newer than the version 0 that this tensorbus reads");
  }
  if (start.starts_with("SQLite format 3") || start.starts_with("#ROSBAG")) {
    fail<Error>("it is a ", start[0] == '#' ? "ROS 1" : "sqlite3", " bag, not MCAP. Convert it: ",
                "pip install rosbags && rosbags-convert --src BAG --dst FOLDER --dst-storage mcap");
  }
  if (start.starts_with("\x28\xB5\x2F\xFD")) {
    throw Error("it is compressed as a whole: unpack it with `zstd -d` first");
  }
  throw Error("it does not start as an MCAP file does");
}

/// Gathers a survey from records, in their order.
class Surveyor {
 public:
  explicit Surveyor(const File& file) : file_(file) {}

  void note(const Record& record) {
    if (const std::optional<Block> block = block_of(file_, record)) {
      note_block(record, *block);
    } else if (record.op == Op::schema || record.op == Op::channel ||
               record.op == Op::metadata_index || (record.op == Op::metadata && is_ours(record))) {
      note(record.op, read_fields(file_, record, max_description_bytes).bytes());
    }
  }

  void note(Op op, Bytes bytes) {
    FieldReader fields(bytes);
    if (op == Op::schema) {
      const auto id = fields.get<uint16_t>();
      const std::string_view name = fields.string();
      if (!types_.contains(id)) types_.emplace(id, kept(name));
    } else if (op == Op::channel) {
      const auto id = fields.get<uint16_t>();
      if (found.channels.contains(id)) return;
      keep(bytes.size());
      const auto schema = fields.get<uint16_t>();
      if (schema != 0 && !types_.contains(schema)) lacks_schemas = true;
      Channel channel{std::string(fields.string()),
                      kept(types_.contains(schema) ? types_[schema] : ""),
                      std::string(fields.string()), fields.map()};
      found.channels.emplace(id, std::move(channel));
    } else if (op == Op::metadata_index) {
      const Record record = record_at(file_, fields.get<uint64_t>(), file_.size());
      if (record.op == Op::metadata) note(record);
    } else if (op == Op::metadata) {
      keep(bytes.size());
      std::string name(fields.string());
      found.metadata.emplace(std::move(name), fields.map());
    }
  }

  Survey found;
  bool lacks_schemas = false;

 private:
  bool is_ours(const Record& metadata) const {
    return metadata.length >= 4 + ours.size() &&
           text_at(file_, metadata.offset + prefix_bytes + 4, ours.size()) == ours;
  }

  void note_block(const Record& record, const Block& block) {
    if (found.runs.empty() || (block.start_time < last_start_ && found.runs.size() < max_runs)) {
      found.runs.push_back({record.offset});
    }
    found.runs.back().end = record.end();
    last_start_ = block.start_time;
    // A chunk with no message has the times 0 and 0, or a start after its end.
    if (block.end_time == 0 || block.start_time > block.end_time) return;
    found.start_time = std::min(found.start_time, block.start_time);
    found.end_time = std::max(found.end_time, block.end_time);
  }

  void keep(std::size_t bytes) {
    kept_bytes_ += bytes;
    if (kept_bytes_ <= max_description_bytes) return;
    fail<Error>("its channels take more than ", detail::format_bytes(max_description_bytes));
  }
  std::string kept(std::string_view text) {
    keep(text.size());
    return std::string(text);
  }

  const File& file_;
  std::map<uint16_t, std::string> types_;
  uint64_t last_start_ = 0;
  std::size_t kept_bytes_ = 0;
};

/// Nothing if the file's writer left out the summary, or the indexes or channels in it.
std::optional<Survey> read_summary(const File& file, uint64_t footer_offset) {
  const Record footer = record_at(file, footer_offset, file.size());
  if (footer.op != Op::footer) throw Damaged("there is no footer");
  const Buffer footer_fields = read_fields(file, footer, footer_bytes);
  FieldReader fields(footer_fields.bytes());
  const auto start = fields.get<uint64_t>();
  fields.get<uint64_t>();
  const auto expected_crc = fields.get<std::uint32_t>();
  if (start == 0) return {};
  if (start > footer_offset) throw Damaged("it starts after its end");

  if (expected_crc != 0) {
    constexpr std::size_t step = std::size_t{64} << 10;
    const uint64_t end = footer_offset + footer_bytes - sizeof expected_crc;
    std::uint32_t crc = 0;
    for (uint64_t at = start; at < end; at += step) {
      crc = crc32(crc, bytes_of(text_at(file, at, std::min(step, end - at))));
    }
    if (crc != expected_crc) throw Damaged("its checksum does not match");
  }
  Surveyor surveyor(file);
  for (uint64_t at = start; at < footer_offset;) {
    const Record record = record_at(file, at, footer_offset);
    surveyor.note(record);
    at = record.end();
  }
  if (surveyor.found.runs.empty() || surveyor.found.channels.empty() || surveyor.lacks_schemas) {
    return {};
  }
  return std::move(surveyor.found);
}

/// Other writers describe their channels inside the chunks.
void look_inside(const File& file, const Record& chunk, std::size_t limit, Surveyor& surveyor) {
  std::vector<std::pair<Op, Bytes>> descriptions;
  try {
    const Buffer records = read_block(file, chunk.offset, limit, [&](Op op, Bytes fields) {
      if (op == Op::schema || op == Op::channel) descriptions.emplace_back(op, fields);
    });
    for (const auto& [op, fields] : descriptions) surveyor.note(op, fields);
  } catch (const Damaged& damage) {
    // It is reported when its messages are read, unless there is no channel to read them for.
    if (!surveyor.found.channels.empty() || std::exchange(surveyor.found.damaged, true)) return;
    surveyor.found.remarks.push_back(
        concat("has a damaged chunk at byte ", chunk.offset, ": ", damage.what()));
  }
}

Survey walk(const File& file, bool finished, std::size_t chunk_limit) {
  Surveyor surveyor(file);
  Survey& found = surveyor.found;
  uint64_t at = magic.size();
  try {
    while (at < file.size()) {
      const Record record = record_at(file, at, file.size());
      if (record.op == Op::data_end || record.op == Op::footer) {
        at = file.size();
        break;
      }
      surveyor.note(record);
      if (record.op == Op::chunk && !found.metadata.contains(ours)) {
        look_inside(file, record, chunk_limit, surveyor);
      }
      at = record.end();
    }
  } catch (const Damaged& damage) {
    if (finished) {
      found.damaged = true;
      found.remarks.push_back(
          concat("is damaged at byte ", at, ", and ends there: ", damage.what()));
    }
  }
  if (!finished) {
    found.remarks.push_back(concat(
        "is cut off, as when its recorder was killed: it plays up to its last whole chunk",
        at < file.size() ? concat(", without the last ", detail::format_bytes(file.size() - at))
                         : ""));
  }
  return std::move(found);
}

}  // namespace

Survey survey(const File& file, std::size_t chunk_limit) {
  check_magic(file);
  const bool finished = file.size() >= 2 * magic.size() + footer_bytes &&
                        text_at(file, file.size() - magic.size(), magic.size()) == magic;
  if (!finished) return walk(file, false, chunk_limit);
  try {
    if (auto found = read_summary(file, file.size() - magic.size() - footer_bytes)) return *found;
  } catch (const Damaged& damage) {
    Survey found = walk(file, true, chunk_limit);
    found.remarks.push_back(concat("is read without its damaged summary: ", damage.what()));
    return found;
  }
  return walk(file, true, chunk_limit);
}

}  // namespace tensorbus::mcap
