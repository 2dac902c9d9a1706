// The traversal that has columns of the dense operand in its lanes, and takes one entry a step.
#pragma once

#include "cpu/chunk.h"
#include "cpu/gather.h"

namespace fastfair::FF_ISA {

// A `Whole` tile is the full width, so the compiler knows the stride.
template <class T, int Width, bool Whole = false, bool Far = true>
struct Tile {
  using Value = Pack<T, Width>;
  using Totals = Sums<Value, T>;
  static constexpr int kWidth = Width;

  struct Step {
    const int32_t* columns;
    int64_t position;

    FF_INLINE int64_t column() const { return columns[position]; }
    FF_INLINE T entry(const T* array) const { return array[position]; }
    FF_INLINE T node(const T* array) const {
      if (Far) prefetch_neighbours<1>(columns + position, array, 1);
      return array[column()];
    }
    FF_INLINE Record<T, 2> node_pair(const T* array, int64_t stride) const {
      if (Far && Width > 2) prefetch_neighbours<1>(columns + position, array, stride);
      return {{array[column() * stride], array[column() * stride + 1]}};
    }
    FF_INLINE Value row(const T* array, int64_t stride) const {
      const T* ahead = array + columns[position + (Width > 16 ? 16 : 48)] * stride;
      FF_UNROLL for (int line = 0; line < Width * Far; line += 64 / sizeof(T)) {
        __builtin_prefetch(ahead + line);
      }
      return Value::load(array + column() * stride);
    }
    FF_INLINE Record<Value, 2> row_pair(const T* array, int64_t stride, int64_t width) const {
      return {{row(array, stride), row(array + width, stride)}};
    }
  };

  static FF_INLINE int64_t known(int64_t width) { return Whole ? Width : width; }
  static FF_INLINE Value own(const T* from) { return Value::load(from); }
  static FF_INLINE Value finish(const Value& sum) { return sum; }
  static FF_INLINE T finish_scalar(T sum) { return sum; }
  static FF_INLINE T total(const Value& x) { return x.sum(); }
  static FF_INLINE T dot(const Value& a, const Value& b) { return total(a * b); }
  static FF_INLINE void store(T* to, const Value& x) { x.store(to); }

  template <bool Streaming, class Body>
  static FF_INLINE Totals sum(const Chunk<T>& chunk, const Body& body) {
    Totals sums;
    int64_t at = 0;
    // A narrow tile has too few sums to hide the latency of an addition, so it keeps two sets. One that
    // prefetches waits on memory instead.
    if constexpr (Value::kParts <= 2 && !Far) {
      Totals odd;
      for (; at + 1 < chunk.count; at += 2) {
        if (Streaming) chunk.prefetch_after(at);
        body(sums, Step{chunk.columns, at});
        body(odd, Step{chunk.columns, at + 1});
      }
      sums += odd;
    }
    if (Streaming) chunk.prefetch_after(at), chunk.prefetch_after(at + 16);
    for (; at < chunk.count; ++at) body(sums, Step{chunk.columns, at});
    return sums;
  }
};

}  // namespace fastfair::FF_ISA
