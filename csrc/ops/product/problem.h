#pragma once

#include "common/csr.h"

namespace fastfair {

// out = matrix * x
template <class T>
struct Product {
  Csr<T> matrix;
  int64_t width;
  const T* x;
  T* out;
};

}  // namespace fastfair
