#include <algorithm>
#include <span>

#include "vision/candidates.hpp"
#include "vision/host.hpp"

namespace tensorbus::vision {

void detect_on_host(const TensorbusDetect& job) {
  thread_local BestClasses best;
  thread_local std::vector<TensorbusCandidate> scored;
  thread_local std::vector<Rank> ranks;
  // Room for all, so that a busier scene allocates nothing.
  scored.clear();
  scored.reserve(job.candidates);
  ranks.clear();
  ranks.reserve(job.candidates);

  const bool all_at_once = job.scoring == TENSORBUS_BEST_CLASS;
  if (all_at_once) {
    TensorbusArray by_class = job.class_scores;
    std::swap(by_class.strides[0], by_class.strides[1]);
    best.find(by_class, 0, job.classes, job.candidates);
  }
  for (int index = 0; index < job.candidates; ++index) {
    const TensorbusCandidate candidate =
        all_at_once ? decode_candidate(job, index, best.score[index], best.label[index])
                    : score_candidate<Alone>(job, index);
    if (candidate.label < 0) continue;
    ranks.push_back(rank_of(candidate.score, static_cast<int>(scored.size())));
    scored.push_back(candidate);
  }
  std::ranges::sort(ranks, std::greater());

  // Those kept gather at the front of `ranks`.
  int count = 0;
  for (const Rank rank : ranks) {
    if (count == job.capacity) break;
    const TensorbusCandidate& candidate = scored[index_of(rank)];
    const auto covers = [&](Rank kept) {
      return suppresses(job, scored[index_of(kept)], candidate);
    };
    if (std::ranges::any_of(std::span(ranks).first(count), covers)) continue;
    store_detection(job, count, candidate);
    ranks[count++] = rank;
  }
  store_label(job.count, 0, count);
}

}  // namespace tensorbus::vision
