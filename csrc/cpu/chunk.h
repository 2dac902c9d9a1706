// What every traversal shares: the run of entries that it is given, and the sums that it returns.
#pragma once

#include "common/csr.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

// Long rows are summed in chunks, which bounds both the rounding error and the buffers.
constexpr int kChunk = 256;
// How far past a chunk a traversal may read: to fill its last batch, and to prefetch.
constexpr int kAhead = 56;

// Asks for the items of `Count` neighbours further on, for a traversal whose gathers would leave the cache.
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

// Gives the chunks of one matrix. The last are read from a copy that has room to read ahead.
template <class T>
class PaddedChunk {
 public:
  FF_INLINE Chunk<T> chunk(const Csr<T>& matrix, int64_t begin, int64_t row_end) {
    const int64_t count = lesser<int64_t>(row_end - begin, kChunk);
    if (__builtin_expect(begin + count + kAhead <= matrix.entries, 1))
      return {matrix.columns + begin, matrix.weights + begin, count};
    const int64_t tail = greater<int64_t>(matrix.entries - kChunk - kAhead, 0);
    if (!filled_) fill(matrix.columns + tail, matrix.weights + tail, matrix.entries - tail);
    return {columns_ + (begin - tail), weights_ + (begin - tail), count};
  }

 private:
  __attribute__((noinline)) void fill(const int32_t* from_columns, const T* from_weights, int64_t count) {
    for (int64_t e = 0; e < count + kAhead; ++e) {
      columns_[e] = e < count ? from_columns[e] : 0;
      weights_[e] = e < count ? from_weights[e] : 0;
    }
    filled_ = true;
  }

  int32_t columns_[kChunk + 2 * kAhead];
  T weights_[kChunk + 2 * kAhead];
  bool filled_ = false;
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
