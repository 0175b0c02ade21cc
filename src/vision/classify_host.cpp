#include <algorithm>
#include <functional>

#include "vision/host.hpp"
#include "vision/ranking.hpp"
#include "vision/sampling.hpp"

namespace tensorbus::vision {
namespace {

template <class Element>
void raise_best(float* __restrict best, int* __restrict labels, const Element* scores, int cells,
                int label) {
  for (int cell = 0; cell < cells; ++cell) {
    const float score = widen(scores[cell]);
    const int is_better = -static_cast<int>(score > best[cell]);
    labels[cell] ^= (labels[cell] ^ label) & is_better;
    best[cell] = larger(best[cell], score);
  }
}

}  // namespace

void BestClasses::find(const TensorbusArray& scores, std::int64_t offset, int classes, int cells) {
  score.assign(cells, -INFINITY);
  label.assign(cells, 0);
  const std::int64_t class_stride = scores.strides[0];
  const std::int64_t cell_stride = scores.strides[1];
  if (cell_stride == 1) {
    return with_floats(scores.data, scores.element, [&](const auto* data) {
      for (int index = 0; index < classes; ++index) {
        raise_best(score.data(), label.data(), data + offset + index * class_stride, cells, index);
      }
    });
  }
  for (int cell = 0; cell < cells; ++cell) {
    const Rank best = best_of<Alone>(
        {scores.data, scores.element, offset + cell * cell_stride, class_stride, classes});
    score[cell] = score_of(best);
    label[cell] = index_of(best);
  }
}

void top_k_on_host(const TensorbusTopK& job) {
  thread_local std::vector<Rank> ranks;
  ranks.resize(job.classes);
  for (int index = 0; index < job.rows; ++index) {
    const Row row = row_of(job.logits, index, job.classes);
    row.for_each(0, 1, [all = ranks.data()](float score, int at) { all[at] = rank_of(score, at); });
    std::partial_sort(ranks.begin(), ranks.begin() + job.k, ranks.end(), std::greater());
    const Softmax softmax = job.softmax ? softmax_of<Alone>(row, score_of(ranks[0])) : Softmax{};
    for (int place = 0; place < job.k; ++place) {
      store_ranked(job, index, place, ranks[place], softmax);
    }
  }
}

void argmax_on_host(const TensorbusArgmax& job) {
  thread_local struct {
    BestClasses best;
    std::vector<int> cell_of_column;
    std::vector<int> labels;
  } scratch;
  auto& [best, cell_of_column, labels] = scratch;
  const int width = job.width;
  cell_of_column.resize(width);
  for (int x = 0; x < width; ++x) cell_of_column[x] = cell_at(job.x, job.cells_across, x);
  labels.assign(width, job.outside);
  const auto [class_stride, row_stride, cell_stride] = job.logits.strides;
  const TensorbusArray rows{job.logits.data, {class_stride, cell_stride}, job.logits.element};

  for (int y = 0, labelled = -1; y < job.height; ++y) {
    if (const int down = cell_at(job.y, job.cells_down, y); down != labelled) {
      labelled = down;
      if (down >= 0) best.find(rows, down * row_stride, job.classes, job.cells_across);
      for (int x = 0; x < width; ++x) {
        const int cell = cell_of_column[x];
        labels[x] = down < 0 || cell < 0
                        ? job.outside
                        : mask_label(best.score[cell], best.label[cell], job.classes);
      }
    }
    with_labels(job.mask, [&, row = labels.data()](auto* mask) {
      auto* __restrict out = mask + y * job.mask.strides[0];
      const std::int64_t stride = job.mask.strides[1];
      for (int x = 0; x < width; ++x) out[x * stride] = row[x];
    });
  }
}

}  // namespace tensorbus::vision
