// What each kernel reads and writes, as raw views. Every back end solves these same problems.
//
// Dense arrays are row-major. A `width` is 1, 4, a multiple of 8, or on a CPU 2: Python pads with zeros.
#pragma once

#include <cstdint>

#include "common/inline.h"

namespace fastfair {

template <class T>
struct Csr {
  const int64_t* offsets;
  const int32_t* columns;
  const T* weights;
  int64_t rows;
  int64_t entries;
  // For a GPU, a line for each block: the size of its teams of threads, then each team's row or -1.
  const int32_t* schedule;
  int64_t blocks;
};

constexpr int kScheduleWidth = 33;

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

// The sums of r by group, from the factor with each column split into a piece for each group.
template <class T>
struct GroupUnfairness {
  NodeUnfairness<T> pieces;
  const int64_t* starts;   // where each column's pieces start
  const int64_t* slot_of;  // where each piece's group is in `sums`
  int64_t columns;
  int64_t slots;
  int64_t parts;
  int64_t part_stride;
  double* partial;  // zeros, [parts, part_stride]
  T* sums;
};

template <class T>
struct GroupUnfairnessBackward {
  GroupUnfairness<T> forward;
  const T* grad;
  Summary<T> summary;  // scratch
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

  FF_INLINE int64_t slot_of(int64_t i) const {
    const uint64_t slot = group ? uint64_t(group[i]) + 1 : 0;
    return slot < uint64_t(slots) ? slot : 0;
  }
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
  T* softmax;  // [N, H, 2]: a shift near the largest logit, and 1 / sum exp(logit - shift)
  T* slopes;   // scratch for a CPU's forward pass, [N, H]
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

constexpr int kNormHeadWidth = 16;

// out_i = weight . ReLU(scale * normalised(x_i + bias) + shift)
template <class T>
struct NormHead {
  int64_t rows;
  const T* x;
  const T* parameters;  // [4, width]: bias, scale, shift and weight
  T* out;
};

template <class T>
struct NormHeadBackward {
  NormHead<T> forward;
  const T* grad;
  int64_t parts;
  T* grad_x;
  T* grad_parameters;  // [parts, 4, width], to be summed
};

// The steps of the adjacency MLP over pairs y_ij, [n, n, width], with h_ij = ReLU(left_i + right_j).
// v0 to v4 are the rows of `vectors`. Unless said otherwise, sums over j are added to `out`, [n, 2, width].
enum class PairStep {
  kJoin,          // y_ij = h_ij
  kHidden,        // y_ij = h_ij weight, and the sums of y_ij - v0 and of its square
  kScore,         // out_ij = v2 . ReLU(v0 y_ij + v1)
  kScoreMoments,  // with g = grad_ij where that ReLU is active, the sums of g and of g (y_ij - v2)
  // y_ij = g v2 - v3 - v4 y_ij. From y_ij weight, which is the gradient of h_ij, adds that of left to out[0]
  // and that of right to out[1:], [kPairParts, n, width].
  kBackward,
};

constexpr int kPairParts = 16, kMostPairWidth = 512;

template <class T>
struct PairMlp {
  PairStep step;
  int64_t nodes;
  int64_t width;
  T* pairs;
  const T* sides;  // [left; right]
  const T* weight;
  const T* grad;
  const T* vectors;
  T* out;
};

constexpr int kClassStep = 8, kFeatureStep = 16;

template <class T>
struct LinearSteps {
  int64_t nodes, classes;
  int64_t features;  // padded to a multiple of kFeatureStep
  int64_t stride;    // the classes, padded to a multiple of kClassStep
  int64_t done, steps;
  double rate;
  const T* x;
  const int64_t* y;
  T* weight;  // [stride, features]
  T* state;   // [3, stride, features]: Adam's two moments, and scratch
  T* errors;  // scratch, [nodes, stride]
};

}  // namespace fastfair
