#pragma once

#include "common/csr.h"

namespace fastfair {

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

}  // namespace fastfair
