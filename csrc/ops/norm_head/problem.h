#pragma once

#include "common/csr.h"

namespace fastfair {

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

}  // namespace fastfair
