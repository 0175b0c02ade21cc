// Scoring, comparing and placing boxes, on the host and in kernels.
#pragma once

#include "vision/ranking.hpp"

namespace tensorbus::vision {

/// Turns down a low score, and a box that is not finite or is inside out.
TENSORBUS_ANYWHERE TensorbusCandidate decode_candidate(const TensorbusDetect& job, int index,
                                                       float score, int label) {
  TensorbusCandidate candidate{{0, 0, 0, 0}, score, -1};
  if (!(score > job.min_score)) return candidate;
  const Row place = row_of(job.places, index, 4);
  for (int axis = 0; axis < 2; ++axis) {
    const float first = place[axis];
    const float second = place[axis + 2];
    const bool are_corners = job.scoring == TENSORBUS_SCORE_AND_LABEL;
    const float low = (are_corners ? first : first - second / 2) * job.unit[axis];
    const float high = (are_corners ? second : first + second / 2) * job.unit[axis];
    const bool is_extent = low <= high && high - low < INFINITY;
    if (!is_extent) return candidate;
    candidate.box[axis] = low;
    candidate.box[axis + 2] = high;
  }
  candidate.label = label;
  return candidate;
}

template <class Team>
TENSORBUS_ANYWHERE TensorbusCandidate score_candidate(const TensorbusDetect& job, int index) {
  const Row classes = row_of(job.class_scores, index, job.classes);
  if (job.scoring == TENSORBUS_SCORE_AND_LABEL) {
    const float label = classes[1];
    const bool is_label = label >= 0 && label < 0x1p31F;
    return decode_candidate(job, index, classes[0], is_label ? static_cast<int>(label) : -1);
  }
  float objectness = 1;
  if (job.scoring == TENSORBUS_TIMES_OBJECTNESS) {
    objectness = row_of(job.places, index, 5)[4];
    if (!(objectness > job.min_score)) return {{0, 0, 0, 0}, 0, -1};
  }
  const Rank best = best_of<Team>(classes);
  float score = score_of(best);
  if (job.scoring == TENSORBUS_SOFTMAX) {
    const Row all = row_of(job.class_scores, index, job.classes + 1);
    score = softmax_of<Team>(all, larger(score, all[job.classes]))(score);
  } else if (job.scoring == TENSORBUS_SIGMOID) {
    score = 1 / (1 + expf(-score));
  }
  return decode_candidate(job, index, score * objectness, index_of(best));
}

TENSORBUS_ANYWHERE bool suppresses(const TensorbusDetect& job, const TensorbusCandidate& kept,
                                   const TensorbusCandidate& other) {
  if (job.iou >= 1 || (kept.label != other.label && !job.across_classes)) return false;
  const float* a = kept.box;
  const float* b = other.box;
  const float shared = larger(0.0F, smaller(a[2], b[2]) - larger(a[0], b[0])) *
                       larger(0.0F, smaller(a[3], b[3]) - larger(a[1], b[1]));
  const float both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
  return shared / (both - shared) > job.iou;
}

/// From the input's pixels to the frame's, clipped to what the model saw.
TENSORBUS_ANYWHERE float to_frame(const TensorbusAxisMap& map, float position) {
  const auto size = static_cast<float>(map.source_size);
  const float along = clamped(position, 0.0F, static_cast<float>(map.input_size)) -
                      static_cast<float>(map.target_begin);
  return clamped(along * size / static_cast<float>(map.target_size), 0.0F, size) +
         static_cast<float>(map.source_begin);
}

TENSORBUS_ANYWHERE void store_detection(const TensorbusDetect& job, int place,
                                        const TensorbusCandidate& kept) {
  for (int side = 0; side < 4; ++side) {
    store_number(job.boxes, place * job.boxes.strides[0] + side * job.boxes.strides[1],
                 to_frame(side % 2 == 0 ? job.x : job.y, kept.box[side]));
  }
  store_number(job.scores, place * job.scores.strides[0], kept.score);
  store_label(job.labels, place * job.labels.strides[0], kept.label);
}

}  // namespace tensorbus::vision
