#pragma once

#include "common/csr.h"

namespace fastfair {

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

}  // namespace fastfair
