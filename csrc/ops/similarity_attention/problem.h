#pragma once

#include "common/csr.h"

namespace fastfair {

struct Dropout {
  const int64_t* seed;  // null for no dropout
  uint32_t threshold;   // an entry whose hash is lower is dropped
  double scale;
};

template <class T>
struct Attention {
  Csr<T> matrix;  // backward, the transpose
  int64_t heads;
  int64_t width;
  const T* value;
  const T* score_dst;
  const T* score_src;
  T negative_slope;
  Dropout dropout;
  T* out;
  T* out_by_dst;  // the derivative of out_i by score_dst_i
  T* softmax;     // [N, H, 2]: a shift near the largest logit, and 1 / sum exp(logit - shift)
  T* slopes;      // scratch for a CPU's forward pass, [N, H]
};

template <class T>
struct AttentionBackward {
  Attention<T> forward;
  const T* grad;
  T* records;  // scratch, [N, H, 4]: score_dst, both softmax figures, and grad . out
  T* grad_value;
  T* grad_dst;
  T* grad_src;
};

}  // namespace fastfair
