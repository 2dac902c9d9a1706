#pragma once

#include "common/csr.h"

namespace fastfair {

// For each column k of the factor B, the moments of z about a pivot p near the column's mean:
//   vectors: p, then M = sum_j b_j (p - z_j)
//   scalars: W = sum_j b_j, then Q = sum_j b_j |p - z_j|^2
// Forward, b_j is B_jk. Backward, it is B_jk times the gradient of r_j.
template <class T>
struct Summary {
  T* vectors;
  T* scalars;

  // Up to width 2 a column's figures lie together. Wider vectors are kept apart, to stay aligned.
  static FF_INLINE int64_t vector_stride(int64_t width) { return width <= 2 ? 2 * width + 2 : 2 * width; }
  static FF_INLINE int64_t scalar_stride(int64_t width) { return width <= 2 ? 2 * width + 2 : 2; }
  FF_INLINE T* vectors_of(int64_t k, int64_t width) const { return vectors + k * vector_stride(width); }
  FF_INLINE T* scalars_of(int64_t k, int64_t width) const {
    return (width <= 2 ? vectors + 2 * width : scalars) + k * scalar_stride(width);
  }
};

// Whether a pivot is so far from its column's mean that later sums would cancel, given |M|^2, W and Q.
template <class T>
FF_INLINE bool is_off_centre(T first_squared, T total, T second) {
  return first_squared > T(63.0 / 64) * total * second;
}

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
  Summary<T> summary;  // scratch
  T* pairs;            // scratch, [N, 2]: at width 1, z beside grad, so that one load fetches both
  T* grad_z;
  T more_pull;  // on a CPU, added to each grad_i in the first term
};

}  // namespace fastfair
