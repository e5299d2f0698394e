// Non-maximum suppression. Candidates wait in a heap, so only those that are looked at get sorted, or decoded.
#pragma once
#include <math.h>

struct box {
  float top, left, bottom, right;
};

struct candidate {
  float score;
  int index;
};

static inline int candidate_precedes(struct candidate a, struct candidate b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static inline void candidates_sift(struct candidate *heap, int count, int place) {
  const struct candidate moving = heap[place];
  for (int child; (child = 2 * place + 1) < count; place = child) {
    child += child + 1 < count && candidate_precedes(heap[child + 1], heap[child]);
    if (!candidate_precedes(heap[child], moving)) break;
    heap[place] = heap[child];
  }
  heap[place] = moving;
}

static inline void candidates_order(struct candidate *heap, int count) {
  for (int place = count / 2 - 1; place >= 0; place--) candidates_sift(heap, count, place);
}

static inline struct candidate candidates_take(struct candidate *heap, int *count) {
  const struct candidate best = heap[0];
  heap[0] = heap[--*count];
  candidates_sift(heap, *count, 0);
  return best;
}

// All three are (y, x, height, width).
static inline struct box box_decode(const double encoding[4], const double anchor[4], const double scales[4]) {
  const float y = encoding[0] / scales[0] * anchor[2] + anchor[0], x = encoding[1] / scales[1] * anchor[3] + anchor[1];
  const float half_height = 0.5 * exp(encoding[2] / scales[2]) * anchor[2];
  const float half_width = 0.5 * exp(encoding[3] / scales[3]) * anchor[3];
  return (struct box){y - half_height, x - half_width, y + half_height, x + half_width};
}

static inline float box_area(struct box box) { return (box.bottom - box.top) * (box.right - box.left); }

// Tells whether a box's intersection over union with any of the others passes a threshold.
static inline int box_overlaps(struct box box, const struct box *others, int count, float threshold) {
  for (const struct box *other = others; other < others + count; other++) {
    const float height = fminf(box.bottom, other->bottom) - fmaxf(box.top, other->top);
    const float width = fminf(box.right, other->right) - fmaxf(box.left, other->left);
    const float shared = fmaxf(height, 0) * fmaxf(width, 0), area = box_area(box), other_area = box_area(*other);
    if (area > 0 && other_area > 0 && shared / (other_area + area - shared) > threshold) return 1;
  }
  return 0;
}
