/* The work of `vision`, as plain data that the host's loops and a plugin's kernels both take.
 * The caller has checked all of it. Strides count elements. */
#pragma once

#include <stdint.h>

enum TensorbusElement {
  TENSORBUS_FLOAT32,
  TENSORBUS_FLOAT16,
  TENSORBUS_BFLOAT16,
  TENSORBUS_UINT8,
  TENSORBUS_INT32,
  TENSORBUS_INT64
};

typedef struct TensorbusArray {
  void* data;
  int64_t strides[3];
  enum TensorbusElement element;
} TensorbusArray;

/* One axis: a run of the frame's pixels is scaled onto a run that may reach past the input. */
typedef struct TensorbusAxisMap {
  int32_t source_begin, source_size;
  int32_t target_begin, target_size;
  int32_t input_size;
} TensorbusAxisMap;

typedef struct TensorbusPlane {
  const uint8_t* data;
  int64_t row, column;
} TensorbusPlane;

/* In units of 2^-13. */
typedef struct TensorbusYuvMatrix {
  int32_t black, y, red_v, green_u, green_v, blue_u;
} TensorbusYuvMatrix;

typedef struct TensorbusFrame {
  TensorbusPlane planes[3]; /* R, G and B; or Y, U and V, of which pairs of pixels share U and V. */
  int32_t is_yuv;
  int32_t chroma_row_shift;
  TensorbusYuvMatrix matrix;
} TensorbusFrame;

enum TensorbusFilter { TENSORBUS_ANTIALIAS, TENSORBUS_BILINEAR, TENSORBUS_NEAREST };

typedef struct TensorbusPreprocess {
  TensorbusFrame frame;
  TensorbusArray input; /* [channel, y, x] */
  TensorbusAxisMap x, y;
  enum TensorbusFilter filter;
  int32_t channels; /* 3: R, G and B. 1: their luma. */
  float pad, gain[3], bias[3];
} TensorbusPreprocess;

typedef struct TensorbusTopK {
  TensorbusArray logits, scores, labels; /* [row, class or rank] */
  int32_t rows, classes, k, softmax;
} TensorbusTopK;

typedef struct TensorbusArgmax {
  TensorbusArray logits; /* [class, y, x] */
  TensorbusArray mask;   /* [y, x] */
  TensorbusAxisMap x, y;
  int32_t classes, cells_across, cells_down, width, height, outside;
} TensorbusArgmax;

enum TensorbusScoring {
  TENSORBUS_BEST_CLASS,
  TENSORBUS_TIMES_OBJECTNESS, /* which follows the box */
  TENSORBUS_SCORE_AND_LABEL,  /* and the box is given by its corners */
  TENSORBUS_SOFTMAX,          /* over one more logit than there are classes */
  TENSORBUS_SIGMOID
};

typedef struct TensorbusCandidate {
  float box[4]; /* Corners, in the input's pixels. */
  float score;
  int32_t label; /* -1 for one that was turned down. */
} TensorbusCandidate;

typedef struct TensorbusDetect {
  TensorbusArray class_scores, places;         /* [candidate, class or coordinate] */
  TensorbusArray boxes, scores, labels, count; /* The result. */
  TensorbusCandidate* scored;                  /* Scratch, one for each candidate. */
  int32_t* alive;                              /* Likewise. */
  TensorbusAxisMap x, y;
  enum TensorbusScoring scoring;
  int32_t candidates, classes, capacity, across_classes;
  float unit[2]; /* Of a box's x and y, in the input's pixels. */
  float min_score, iou;
} TensorbusDetect;

enum TensorbusKernelKind {
  TENSORBUS_PREPROCESS,
  TENSORBUS_TOP_K,
  TENSORBUS_ARGMAX,
  TENSORBUS_SCORE_BOXES,
  TENSORBUS_SUPPRESS_BOXES
};

/* One launch, and so one node of a graph. */
typedef struct TensorbusKernel {
  enum TensorbusKernelKind kind;
  union {
    TensorbusPreprocess preprocess;
    TensorbusTopK top_k;
    TensorbusArgmax argmax;
    TensorbusDetect detect;
  };
} TensorbusKernel;
