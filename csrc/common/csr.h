// A sparse matrix as the kernels read it. Each op's problem.h says what its kernels read and write.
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
  // For a GPU, a line for each block: the size of its groups of threads, then each group's row or -1.
  const int32_t* schedule;
  int64_t blocks;
};

constexpr int kScheduleWidth = 33;

}  // namespace fastfair
