// Fills a vector from scattered places with plain loads. Hardware gathers are slower on AMD, and on Intel
// since the Downfall microcode.
#pragma once

#include "cpu/simd.h"

namespace fastfair::FF_ISA {

template <class T, int N>
FF_INLINE Vector<T, 2 * N> join(Vector<T, N> low, Vector<T, N> high) {
#ifdef __AVX512F__
  if constexpr (sizeof low == 32)
    return (Vector<T, 2 * N>)_mm512_insertf32x8(_mm512_castps256_ps512((__m256)low), (__m256)high, 1);
#endif
  const union {
    Vector<T, N> half[2];
    Vector<T, 2 * N> whole;
  } joined{{low, high}};
  return joined.whole;
}

template <int N, class T>
FF_INLINE Vector<T, N> gather(const T* from, const int32_t* index, int64_t stride) {
  const auto at = [&](int lane) FF_LAMBDA { return from[index[lane] * stride]; };
  if constexpr (N * sizeof(T) == 64) {
    return join<T, N / 2>(gather<N / 2>(from, index, stride), gather<N / 2>(from, index + N / 2, stride));
  } else if constexpr (N == 2) {
    return Vector<T, N>{at(0), at(1)};
  } else if constexpr (N == 4) {
    return Vector<T, N>{at(0), at(1), at(2), at(3)};
  } else {
#ifdef __AVX2__
    const auto two = [&](int lane) FF_LAMBDA {
      return _mm256_blend_ps(_mm256_set1_ps(at(lane)), _mm256_set1_ps(at(lane + 1)), 0xaa);
    };
    const auto four = [&](int lane) FF_LAMBDA { return _mm256_blend_ps(two(lane), two(lane + 2), 0xcc); };
    return _mm256_blend_ps(four(0), four(4), 0xf0);
#endif
  }
}

template <class V, int Fields>
struct Record {
  V field[Fields];
};

// Gathers records of two or four values, giving a vector for each field.
template <int Fields, int N, class T>
FF_INLINE Record<Vector<T, N>, Fields> gather_records(const T* from, const int32_t* index, int64_t stride) {
  [[maybe_unused]] const auto at = [&](int lane) FF_LAMBDA { return from + index[lane] * stride; };
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4 && N == 8 && Fields == 2) {
    const auto one = [&](int lane) FF_LAMBDA {
      double pair;
      __builtin_memcpy(&pair, at(lane), sizeof pair);
      return _mm256_set1_pd(pair);
    };
    const auto two = [&](int lane) FF_LAMBDA { return _mm256_blend_pd(one(lane), one(lane + 1), 0xa); };
    const __m256 a = (__m256)_mm256_blend_pd(two(0), two(4), 0xc),
                 b = (__m256)_mm256_blend_pd(two(2), two(6), 0xc);
    return {{_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd)}};
  } else if constexpr (sizeof(T) == 4 && N == 8) {
    const auto two = [&](int lane) FF_LAMBDA { return _mm256_loadu2_m128(at(lane + 4), at(lane)); };
    const __m256 a = two(0), b = two(1), c = two(2), d = two(3);
    const __m256 ab01 = _mm256_unpacklo_ps(a, b), ab23 = _mm256_unpackhi_ps(a, b);
    const __m256 cd01 = _mm256_unpacklo_ps(c, d), cd23 = _mm256_unpackhi_ps(c, d);
    return {{_mm256_shuffle_ps(ab01, cd01, 0x44), _mm256_shuffle_ps(ab01, cd01, 0xee),
             _mm256_shuffle_ps(ab23, cd23, 0x44), _mm256_shuffle_ps(ab23, cd23, 0xee)}};
  } else if constexpr (sizeof(T) == 8 && N == 4) {
    Record<Vector<T, N>, Fields> record;
    FF_UNROLL for (int i = 0; i < Fields; i += 2) {
      const __m256d even = _mm256_loadu2_m128d(at(2) + i, at(0) + i),
                    odd = _mm256_loadu2_m128d(at(3) + i, at(1) + i);
      record.field[i] = _mm256_unpacklo_pd(even, odd), record.field[i + 1] = _mm256_unpackhi_pd(even, odd);
    }
    return record;
  }
#endif
  Record<Vector<T, N>, Fields> record;
  if constexpr (N * sizeof(T) == 64) {
    const auto low = gather_records<Fields, N / 2>(from, index, stride),
               high = gather_records<Fields, N / 2>(from, index + N / 2, stride);
    FF_UNROLL for (int i = 0; i < Fields; ++i) record.field[i] = join<T, N / 2>(low.field[i], high.field[i]);
  } else {
    FF_UNROLL for (int i = 0; i < Fields; ++i) record.field[i] = gather<N>(from + i, index, stride);
  }
  return record;
}

}  // namespace fastfair::FF_ISA
