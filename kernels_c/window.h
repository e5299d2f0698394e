// The part of a sliding window that lies on the data.
#pragma once

struct span {
  int first;  // the position of the first tap inside
  int taps;
};

static inline struct span span_inside(int start, int kernel, int dilation, int size) {
  const int skipped = start < 0 ? (dilation - 1 - start) / dilation : 0;
  const int reached = (size - start + dilation - 1) / dilation;
  const int taps = (reached < kernel ? reached : kernel) - skipped;
  return taps > 0 ? (struct span){start + skipped * dilation, taps} : (struct span){0, 0};
}
