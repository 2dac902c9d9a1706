// The distance between two lists of gradients, each [classes, rows, width], summed over their rows.
#pragma once

#include <cstdint>

#include "common/inline.h"

namespace fastfair {

template <class T>
struct GradientLayer {
  const T* own;
  const T* other;
  T* grad_own;        // forward, null; or on a CPU, where to put the gradient as well
  int64_t first_row;  // among the rows of all layers
  int64_t rows_per_class;
  int64_t width;
};

// As many as fit in a CUDA kernel's parameters. Longer lists take several calls.
constexpr int kMostLayers = 64;

template <class T>
struct GradientDistance {
  GradientLayer<T> layers[kMostLayers];
  int64_t layer_count;
  int64_t rows;
  int64_t elements;
  bool cosine;
  const T* class_weight;  // may be null
  // [rows, 4]: the row's weighted distance d, then a, b and c such that
  //   dd/d(own) = a own + c other and dd/d(other) = b other + c own.
  // For squared error, dd/d(own) = c (other - own).
  T* terms;
  T* total;      // forward, the distance; backward, its gradient
  bool swapped;  // backward, whether `own` is what was `other`

  FF_INLINE int64_t layer_of(int64_t row) const {
    int64_t layer = 0;
    while (layer + 1 < layer_count && layers[layer + 1].first_row <= row) ++layer;
    return layer;
  }

  FF_INLINE T weight_of(const GradientLayer<T>& layer, int64_t row) const {
    return class_weight ? class_weight[(row - layer.first_row) / layer.rows_per_class] : 1;
  }

  // `dot` is own . other, or for squared error |own - other|^2.
  FF_INLINE void store_terms(int64_t row, T weight, T dot, T own_norm, T other_norm) const {
    T* to = terms + 4 * row;
    if (!cosine) {
      to[0] = weight * dot, to[1] = to[2] = 0, to[3] = -2 * weight;
      return;
    }
    const T inverse = 1 / (own_norm * other_norm + T(1e-6)), along = weight * dot * inverse * inverse;
    to[0] = weight * (1 - dot * inverse);
    to[1] = own_norm > 0 ? along * other_norm / own_norm : 0;
    to[2] = other_norm > 0 ? along * own_norm / other_norm : 0;
    to[3] = -weight * inverse;
  }

  FF_INLINE T own_factor(int64_t row) const { return terms[4 * row + (swapped ? 2 : 1)]; }
  FF_INLINE T cross_factor(int64_t row) const { return terms[4 * row + 3]; }
};

}  // namespace fastfair
