#include "planner/flow.hpp"

namespace tensorbus::provider {

std::vector<Flow::Position> Flow::positions() const {
  std::vector<Position> all;
  all.reserve(steps_.size());
  for (auto at = begin(); at != end(); ++at) all.push_back(at);
  return all;
}

void Flow::insert(Position before, Step step) { link(steps_.insert(before, std::move(step))); }

void Flow::replace(Position at, Step step) {
  unlink(at);
  const_cast<Step&>(*at) = std::move(step);
  link(at);
}

void Flow::erase(Position at) {
  unlink(at);
  steps_.erase(at);
}

Flow::Users& Flow::users_of(int buffer) const {
  if (buffer >= std::ssize(users_)) users_.resize(buffer + 1);
  return users_[buffer];
}

void Flow::link(Position at) {
  for (const Tensor& input : at->inputs) {
    std::vector<Position>& readers = users_of(input.buffer).readers;
    if (readers.empty() || readers.back() != at) readers.push_back(at);
  }
  users_of(at->output.buffer).writers.push_back(at);
}

void Flow::unlink(Position at) {
  for (const Tensor& input : at->inputs) std::erase(users_of(input.buffer).readers, at);
  std::erase(users_of(at->output.buffer).writers, at);
}

}  // namespace tensorbus::provider
