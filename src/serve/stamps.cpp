#include "serve/stamps.hpp"

#include <algorithm>

namespace tensorbus::detail {
namespace {

using Stamp = Stamps::Stamp;

/// It cannot overflow.
std::uint64_t gap(const Stamp& a, const Stamp& b) {
  return static_cast<std::uint64_t>(std::max(a.ns, b.ns)) -
         static_cast<std::uint64_t>(std::min(a.ns, b.ns));
}

auto nearest(const Stamps& stamps, const Stamp& to) {
  return std::ranges::min_element(stamps.waiting(), {},
                                  [&](const Stamp& stamp) { return gap(stamp, to); });
}

}  // namespace

// A stamp that is merely out of order does not go back to where its lap began.
void Stamps::push(std::int64_t ns) {
  if (!last_) lap_start_.ns = ns;
  if (ns < last_.value_or(ns) && ns <= lap_start_.ns) lap_start_ = {lap_start_.lap + 1, ns};
  last_ = ns;
  waiting_.push_back({lap_start_.lap, ns});
}

void Stamps::start_lap_at_oldest() {
  const std::int64_t laps = waiting_.front().lap;
  for (Stamp& stamp : waiting_) stamp.lap -= laps;
  lap_start_.lap -= laps;
}

bool find_match(std::span<const Stamps> topics, std::uint64_t tolerance,
                std::vector<std::size_t>& chosen) {
  if (std::ranges::any_of(topics, &Stamps::empty)) return false;
  const Stamp* best = nullptr;
  for (const Stamp& stamp : topics.front().waiting()) {
    std::uint64_t widest = 0;
    for (const Stamps& other : topics.subspan(1)) {
      widest = std::max(widest, gap(*nearest(other, stamp), stamp));
    }
    if (best ? widest >= tolerance : widest > tolerance) continue;
    best = &stamp;
    tolerance = widest;
  }
  if (!best) return false;
  chosen.clear();
  for (const Stamps& stamps : topics) {
    chosen.push_back(nearest(stamps, *best) - stamps.waiting().begin());
  }
  return true;
}

bool is_passed_over(std::span<const Stamps> topics, std::size_t topic, std::uint64_t tolerance) {
  const Stamp& oldest = topics[topic].waiting().front();
  return std::ranges::any_of(topics, [&](const Stamps& other) {
    return !other.empty() && other.waiting().back() > oldest &&
           gap(*nearest(other, oldest), oldest) > tolerance;
  });
}

}  // namespace tensorbus::detail
