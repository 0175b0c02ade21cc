#include "ros/mcap/reader.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace tensorbus::mcap {

using detail::fail;

Reader::Reader(const File& file, const Survey& survey, std::size_t chunk_limit)
    : file_(file), chunk_limit_(chunk_limit), unqueued_(survey.runs) {}

void Reader::queue_next_block(Survey::Run run) {
  try {
    while (run.begin < run.end) {
      const Record record = record_at(file_, run.begin, run.end);
      const std::optional<Block> block = block_of(file_, record);
      run.begin = record.end();
      if (!block) continue;
      waiting_.emplace(Turn(block->start_time, block->offset), run);
      return;
    }
  } catch (const Damaged& damage) {  // The survey has read it, so the file has changed since.
    fail<Damaged>("the record at byte ", run.begin, " is damaged: ", damage.what());
  }
}

void Reader::load(std::uint64_t offset) {
  Held held;
  try {
    held.records = read_block(file_, offset, chunk_limit_, [&](Op op, Bytes bytes) {
      if (op != Op::message) return;
      FieldReader fields(bytes);
      const auto channel = fields.get<std::uint16_t>();
      fields.get<std::uint32_t>();  // Its sequence.
      const auto log_time = fields.get<std::uint64_t>();
      fields.get<std::uint64_t>();  // Its publish time.
      held.messages.push_back({channel, log_time, fields.rest()});
    });
  } catch (const Damaged& damage) {
    fail<Damaged>("the chunk at byte ", offset, " is damaged: ", damage.what());
  }
  if (held.messages.empty()) return;
  std::ranges::sort(held.messages, std::greater(), [](const Message& message) {
    return std::pair(message.log_time, message.data.data());
  });
  held.bytes = sizeof held + held.records.size() + held.messages.capacity() * sizeof(Message);
  held_bytes_ += held.bytes;
  const Turn turn(held.messages.back().log_time, offset);
  held_.emplace(turn, std::move(held));
}

std::optional<Message> Reader::next() {
  last_given_ = {};
  while (true) {
    // Each step takes its work off a list before it can throw, so that the next call goes on.
    while (!unqueued_.empty()) {
      const Survey::Run run = unqueued_.back();
      unqueued_.pop_back();
      queue_next_block(run);
    }
    if (waiting_.empty() || held_bytes_ >= max_held_bytes) break;
    if (!held_.empty() && held_.begin()->first <= waiting_.begin()->first) break;
    const auto due = waiting_.extract(waiting_.begin());
    unqueued_.push_back(due.mapped());
    load(due.key().second);
  }
  if (held_.empty()) return {};

  auto first = held_.extract(held_.begin());
  Held& held = first.mapped();
  const Message message = held.messages.back();
  held.messages.pop_back();
  if (held.messages.empty()) {
    held_bytes_ -= held.bytes;
    last_given_ = std::move(held.records);
  } else {
    first.key().first = held.messages.back().log_time;
    held_.insert(std::move(first));
  }
  return message;
}

}  // namespace tensorbus::mcap
