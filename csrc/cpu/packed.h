// The traversal for widths that fill at most half a register. It has several entries' rows side by side, each
// in a slot, and a figure that belongs to an entry fills its slot.
#pragma once

#include <utility>

#include "cpu/chunk.h"
#include "cpu/gather.h"

namespace fastfair::FF_ISA {

template <class T>
using Register = Vector<T, kRegisterLanes<T>>;

// N items, over and over.
template <int N, class T>
FF_INLINE Register<T> repeated(const T* from) {
  using V = Register<T>;
  constexpr int kBytes = N * sizeof(T);
  [[maybe_unused]] const float* floats = reinterpret_cast<const float*>(from);
  if constexpr (kBytes == sizeof(V)) {
    return load_vector<N>(from);
  } else if constexpr (N == 1) {
    return *from - V{};
  } else if constexpr (kBytes == 8) {
    uint64_t pair;
    __builtin_memcpy(&pair, from, sizeof pair);
    return (V)(pair + Vector<uint64_t, sizeof(V) / 8>{});
#if defined(__AVX512F__)
  } else if constexpr (kBytes == 16) {
    return (V)_mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(floats));
  } else {
    return (V)_mm512_maskz_broadcast_f32x8(0xffff, _mm256_loadu_ps(floats));
#elif defined(__AVX2__) && FF_VECTOR_BYTES == 32
  } else {
    return (V)_mm256_broadcast_ps(reinterpret_cast<const __m128*>(floats));
#else
  } else {
    V x;
    for (int lane = 0; lane < kRegisterLanes<T>; ++lane) x[lane] = from[lane % N];
    return x;
#endif
  }
}

template <class T, class Source, int... Lane>
FF_INLINE Register<T> shuffled(Register<T> a, Register<T> b, Source source,
                               std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, source(Lane)...);
#else
  return __builtin_shuffle(a, b,
                           Vector<typename FloatBits<T>::Bits, sizeof...(Lane)>{unsigned(source(Lane))...});
#endif
}

// Each lane takes the lane source(lane) of a followed by b.
template <class T, class Source>
FF_INLINE Register<T> shuffled(Register<T> a, Register<T> b, Source source) {
  return shuffled<T>(a, b, source, std::make_integer_sequence<int, kRegisterLanes<T>>{});
}

// For `Count` neighbours, N items of each, repeated to fill an equal share of the lanes.
template <int N, int Count, int End = Count, class T>
FF_INLINE Register<T> side_by_side(const T* array, const int32_t* columns, int64_t stride) {
  constexpr int kLanes = kRegisterLanes<T>;
  Register<T> last = repeated<N>(array + columns[End - 1] * stride);
#ifdef __AVX512F__
  // GCC 12 takes a blend with 16 repeated bytes for an insertion, and crashes unless it is one.
  if constexpr (N * sizeof(T) == 16 && (End == 1 || Count != 4)) asm("" : "+v"(last));
#endif
  if constexpr (End == 1) {
    return last;
  } else {
    const Register<T> earlier = side_by_side<N, Count, End - 1>(array, columns, stride);
    return shuffled<T>(earlier, last,
                       [](int lane) { return lane / (kLanes / Count) == End - 1 ? kLanes + lane : lane; });
  }
}

template <class T, int Width, bool Far>
struct Packed {
  static constexpr int kWidth = Width, kLanes = kRegisterLanes<T>, kSlots = kLanes / Width;
  using V = Register<T>;
  using Value = Pack<T, kLanes>;
  using Totals = Sums<Value, Value>;

  struct Step {
    const int32_t* columns;
    int64_t position;

    FF_INLINE Value entry(const T* array) const {
      const V items = repeated<kSlots>(array + position);
      return {{shuffled<T>(items, items, [](int lane) { return lane / Width; })}};
    }
    FF_INLINE Value node(const T* array) const { return {{fetch<1>(array, 1)}}; }
    FF_INLINE Value row(const T* array, int64_t stride) const { return {{fetch<Width>(array, stride)}}; }

    FF_INLINE Record<Value, 2> node_pair(const T* array, int64_t stride) const {
      const V pairs = fetch<2, (Width > 2)>(array, stride);
      return {{{{shuffled<T>(pairs, pairs, [](int lane) { return lane & ~1; })}},
               {{shuffled<T>(pairs, pairs, [](int lane) { return lane | 1; })}}}};
    }

    FF_INLINE Record<Value, 2> row_pair(const T* array, int64_t stride, int64_t) const {
      if (Far) prefetch_neighbours<kSlots>(columns, array, stride);
      const V low = side_by_side<2 * Width, kSlots / 2>(array, columns, stride),
              high = side_by_side<2 * Width, kSlots / 2>(array, columns + kSlots / 2, stride);
      return {{{{shuffled<T>(low, high, [](int lane) { return lane + lane / Width * Width; })}},
               {{shuffled<T>(low, high, [](int lane) { return lane + lane / Width * Width + Width; })}}}};
    }

    template <int N, bool Prefetch = true>
    FF_INLINE V fetch(const T* array, int64_t stride) const {
      if (Far && Prefetch) prefetch_neighbours<kSlots>(columns, array, stride);
      return side_by_side<N, kSlots>(array, columns, stride);
    }
  };

  static FF_INLINE int64_t known(int64_t) { return Width; }
  static FF_INLINE Value own(const T* from) { return {{repeated<Width>(from)}}; }

  template <int Apart = kLanes / 2>
  static FF_INLINE Value finish(const Value& sum) {
    if constexpr (Apart < Width) {
      return sum;
    } else {
      const V x = sum.part[0];
      return finish<Apart / 2>({{x + shuffled<T>(x, x, [](int lane) { return lane ^ Apart; })}});
    }
  }

  static FF_INLINE T finish_scalar(const Value& sum) { return finish(sum).part[0][0]; }
  static FF_INLINE T dot(const Value& a, const Value& b) { return first_slot(a * b).sum(); }
  static FF_INLINE void store(T* to, const Value& x) { first_slot(x).store(to); }

  template <bool Streaming, class Body>
  static FF_INLINE Totals sum(const Chunk<T>& chunk, const Body& body) {
    Totals sums, last;
    int64_t at = 0;
    for (; at + kSlots < chunk.count; at += kSlots) {
      if (Streaming) chunk.prefetch_after(at);
      body(sums, Step{chunk.columns + at, at});
    }
    body(last, Step{chunk.columns + at, at});
    const auto in_row = first_lanes<T, kLanes>(int32_t(chunk.count - at) * Width);
    const auto kept = [&](const Value& x) FF_LAMBDA { return Value{{in_row ? x.part[0] : V{}}}; };
    sums += {kept(last.first), kept(last.second), kept(last.scalar)};
    return sums;
  }

 private:
  static FF_INLINE Pack<T, Width> first_slot(const Value& x) {
    const union {
      V whole;
      Vector<T, Width> slot;
    } split{x.part[0]};
    return {{split.slot}};
  }
};

}  // namespace fastfair::FF_ISA
