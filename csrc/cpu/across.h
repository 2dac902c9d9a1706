// The traversal for width 1, which has an entry in each lane.
#pragma once

#include "cpu/chunk.h"
#include "cpu/gather.h"

namespace fastfair::FF_ISA {

// A batch of entries. In a `Partial` one, the lanes that lie past the row read as zero.
template <class T, bool Partial, bool Far, int Size = kBatch<T>>
struct BatchStep {
  static constexpr int kSize = Size;
  using V = Vector<T, Size>;
  const int32_t* columns;
  int64_t position;
  int64_t count;

  FF_INLINE V or_else(V x, T fill) const {
    if constexpr (!Partial) return x;
    using Bits = typename FloatBits<T>::Bits;
    using Mask = Vector<Bits, kSize>;
    constexpr Bits k1 = ~Bits(0);
    static constexpr Bits kMasks[16] = {k1, k1, k1, k1, k1, k1, k1, k1};
    const Mask mask = load_vector<kSize>(kMasks + 8 - count);
    return (V)(((Mask)x & mask) | ((Mask)(fill - V{}) & ~mask));
  }

  FF_INLINE V load(const T* array) const { return or_else(load_vector<kSize>(array + position), 0); }

  FF_INLINE V fetch(const T* array, int64_t stride) const {
    if (Far) prefetch_neighbours<kSize>(columns, array, stride);
    return or_else(gather<kSize>(array, columns, stride), 0);
  }

  template <int Fields>
  FF_INLINE Record<V, Fields> records(const T* array, int64_t stride) const {
    if (Far) prefetch_neighbours<kSize>(columns, array, stride);
    auto record = gather_records<Fields, kSize>(array, columns, stride);
    FF_UNROLL for (int i = 0; i < Fields; ++i) record.field[i] = or_else(record.field[i], 0);
    return record;
  }

  FF_INLINE Pack<T, kSize> entry(const T* array) const { return {{load(array)}}; }
  FF_INLINE Pack<T, kSize> node(const T* array) const { return {{fetch(array, 1)}}; }
  FF_INLINE Pack<T, kSize> row(const T* array, int64_t stride) const { return {{fetch(array, stride)}}; }
};

template <bool Streaming, bool Far = false, class T, class Body>
FF_INLINE void for_each_batch(const Chunk<T>& chunk, const Body& body) {
  constexpr int kSize = kBatch<T>;
  int64_t at = 0;
  for (; at + kSize < chunk.count; at += kSize) {
    if (Streaming) chunk.prefetch_after(at);
    body(BatchStep<T, false, Far>{chunk.columns + at, at, kSize});
  }
  if (Streaming) chunk.prefetch_after(at);
  body(BatchStep<T, true, Far>{chunk.columns + at, at, chunk.count - at});
}

template <class T, bool Far = false>
struct Across {
  using Value = Pack<T, kBatch<T>>;
  using Totals = Sums<Value, Value>;
  static constexpr int kWidth = 1;

  // The width as the compiler should see it.
  static FF_INLINE int64_t known(int64_t) { return 1; }
  static FF_INLINE Value own(const T* from) { return *from - Value{}; }
  // Turns a sum that is spread over the lanes into the form that `own` gives.
  static FF_INLINE Value finish(const Value& sum) { return sum.sum() - Value{}; }
  static FF_INLINE T finish_scalar(const Value& sum) { return sum.sum(); }
  static FF_INLINE T total(const Value& x) { return x.part[0][0]; }
  static FF_INLINE T dot(const Value& a, const Value& b) { return total(a * b); }
  static FF_INLINE void store(T* to, const Value& x) { *to = x.part[0][0]; }

  template <bool Streaming, class Body>
  static FF_INLINE Totals sum(const Chunk<T>& chunk, const Body& body) {
    Totals sums;
    for_each_batch<Streaming, Far>(chunk, [&](const auto& step) FF_LAMBDA { body(sums, step); });
    return sums;
  }
};

}  // namespace fastfair::FF_ISA
