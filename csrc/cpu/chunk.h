// What every walk shares: the run of entries that it is given, and the sums that it returns.
#pragma once

#include "common/problems.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

// Long rows are summed in chunks, which bounds both the rounding error and the buffers.
constexpr int kChunk = 256;
// How far past a chunk a walk may read: to fill its last batch, and to prefetch.
constexpr int kAhead = 56;

// Asks for the items of `Count` neighbours further on, for a walk whose gathers would leave the cache.
template <int Count, class T>
FF_INLINE void prefetch_neighbours(const int32_t* columns, const T* array, int64_t stride) {
  FF_UNROLL for (int e = 0; e < Count; ++e) __builtin_prefetch(array + columns[kAhead - 8 + e] * stride);
}

template <class T>
struct Chunk {
  const int32_t* columns;
  const T* weights;
  int64_t count;

  // The processor's own prefetching falls behind when gathers take up its buffers. Entries are read
  // once, so they should not push what is gathered out of the cache.
  FF_INLINE void prefetch_after(int64_t at) const {
    __builtin_prefetch(columns + at + 256, 0, 0);
    __builtin_prefetch(weights + at + 256, 0, 0);
  }
};

// A copy of the last entries of a matrix, with room to read ahead.
template <class T>
struct PaddedChunk {
  int32_t columns[kChunk + 2 * kAhead];
  T weights[kChunk + 2 * kAhead];

  __attribute__((noinline)) void fill(const int32_t* from_columns, const T* from_weights, int64_t count) {
    for (int64_t e = 0; e < count + kAhead; ++e) {
      columns[e] = e < count ? from_columns[e] : 0;
      weights[e] = e < count ? from_weights[e] : 0;
    }
  }

  FF_INLINE Chunk<T> chunk(const Csr<T>& matrix, int64_t begin, int64_t row_end) {
    const Chunk<T> direct{matrix.columns + begin, matrix.weights + begin,
                          lesser<int64_t>(row_end - begin, kChunk)};
    if (__builtin_expect(begin + direct.count + kAhead <= matrix.entries, 1)) return direct;
    fill(direct.columns, direct.weights, direct.count);
    return {columns, weights, direct.count};
  }
};

// Whatever a kernel leaves unused is optimised away.
template <class Value, class Scalar>
struct Sums {
  Value first{}, second{};
  Scalar scalar{};

  FF_INLINE void operator+=(const Sums& other) {
    first += other.first;
    second += other.second;
    scalar += other.scalar;
  }
};

}  // namespace fastfair::FF_ISA
