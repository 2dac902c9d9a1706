// What each kernel reads and writes, as raw views. Every back end solves these same problems.
//
// Dense arrays are row-major. A `width` is 1, 4 or a multiple of 8: Python pads with zeros.
#pragma once

#include <cstdint>

namespace fastfair {

template <class T>
struct Csr {
  const int64_t* offsets;
  const int32_t* columns;
  const T* weights;
  int64_t rows;
  int64_t entries;
};

// For each column k of the factor B, the moments of z about a pivot p near the column's mean:
//   vectors: p, then M = sum_j b_j (p - z_j)
//   scalars: W = sum_j b_j, then Q = sum_j b_j |p - z_j|^2
// Forward, b_j is B_jk. Backward, it is B_jk times the gradient of r_j.
template <class T>
struct Summary {
  T* vectors;
  T* scalars;
  int64_t vector_stride;
  int64_t scalar_stride;
};

// A pivot is moved to the mean when the rest of Q is under this share of it, as later sums would cancel.
constexpr double kLeastSpreadShare = 1.0 / 64;

// r_i = sum_j S_ij |z_i - z_j|^2, and pull_i = sum_j S_ij (z_i - z_j) for the backward pass.
// If `factored`, then S = matrix * transpose.
template <class T>
struct NodeUnfairness {
  Csr<T> matrix;
  Csr<T> transpose;
  bool factored;
  int64_t width;
  const T* z;
  T* unfairness;
  T* pull;
  Summary<T> summary;
};

// grad_z_i = 2 grad_i pull_i + 2 sum_j grad_j S_ji (z_i - z_j)
template <class T>
struct NodeUnfairnessBackward {
  NodeUnfairness<T> forward;
  const T* grad;
  Summary<T> summary;
  T* grad_z;
};

// out_e = weight_e |z[first_e] - z[second_e]|^2. Backward, `weight` includes the gradient of out_e.
template <class T>
struct PairUnfairness {
  const int64_t* first;
  const int64_t* second;
  const T* weight;
  int64_t pairs;
  int64_t width;
  const T* z;
  T* out;
};

// sums[1 + p] adds the values of group p, and sums[0] the rest. With no `group`, all go to sums[0].
template <class T>
struct GroupSum {
  const T* values;
  const int64_t* group;
  int64_t nodes;
  int64_t slots;
  int64_t parts;
  double* partial;  // [parts, slots]
  T* sums;
};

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
  T* tilt;     // the derivative of out_i by score_dst_i
  T* softmax;  // [N, H, 2]: the largest logit, and 1 / sum exp(logit - largest)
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

// out = matrix * x
template <class T>
struct Product {
  Csr<T> matrix;
  int64_t width;
  const T* x;
  T* out;
};

}  // namespace fastfair
