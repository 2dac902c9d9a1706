// Vectors of any power-of-two length, on the compiler's vector extensions.
// FF_ISA names the namespace of this build, and FF_VECTOR_BYTES the size of its registers.
#pragma once

#include <cstdint>

#include "common/inline.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define FF_LAMBDA __attribute__((always_inline))
#define FF_UNROLL _Pragma("GCC unroll 16")

namespace fastfair::FF_ISA {

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
  typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)), may_alias));
};
template <class T, int N>
using Vector = typename VectorOf<T, N>::type;

template <class T>
constexpr int kRegisterLanes = FF_VECTOR_BYTES / sizeof(T);

template <class T>
FF_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FF_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

FF_INLINE float square_root(float x) { return __builtin_sqrtf(x); }
FF_INLINE double square_root(double x) { return __builtin_sqrt(x); }

template <int N, class T>
FF_INLINE Vector<T, N> load_vector(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, N>::unaligned*>(from);
}

template <int N, class T>
FF_INLINE void store_vector(T* to, Vector<T, N> x) {
  *reinterpret_cast<typename VectorOf<T, N>::unaligned*>(to) = x;
}

// A mask of the lanes below `count`.
template <class T, int N>
FF_INLINE auto first_lanes(int32_t count) {
  static constexpr T kPlaces[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_vector<N>(kPlaces) < T(count);
}

// Combines the lanes pairwise, in a fixed order.
template <class T, int N, class Combine>
FF_INLINE T fold(Vector<T, N> x, Combine combine) {
  if constexpr (N == 2) {
    return combine(T(x[0]), T(x[1]));
  } else {
    const union {
      Vector<T, N> whole;
      Vector<T, N / 2> half[2];
    } split{x};
    return fold<T, N / 2>(combine(split.half[0], split.half[1]), combine);
  }
}

// N values in as many registers as they need. Compilers keep oversized vectors in memory.
template <class T, int N>
struct Pack {
  static constexpr int kLanes = N < kRegisterLanes<T> ? N : kRegisterLanes<T>;
  static constexpr int kParts = N / kLanes;
  Vector<T, kLanes> part[kParts];

  static FF_INLINE Pack load(const T* from) {
    Pack pack;
    FF_UNROLL for (int i = 0; i < kParts; ++i) pack.part[i] = load_vector<kLanes>(from + i * kLanes);
    return pack;
  }

  FF_INLINE void store(T* to) const {
    FF_UNROLL for (int i = 0; i < kParts; ++i) store_vector<kLanes>(to + i * kLanes, part[i]);
  }

  FF_INLINE T sum() const {
    auto total = part[0];
    FF_UNROLL for (int i = 1; i < kParts; ++i) total += part[i];
    return fold<T, kLanes>(total, [](auto a, auto b) FF_LAMBDA { return a + b; });
  }

#define FF_OPERATOR(op)                                                            \
  friend FF_INLINE Pack operator op(const Pack& a, const Pack& b) {                \
    Pack c;                                                                        \
    FF_UNROLL for (int i = 0; i < kParts; ++i) c.part[i] = a.part[i] op b.part[i]; \
    return c;                                                                      \
  }                                                                                \
  friend FF_INLINE Pack operator op(T a, const Pack& b) {                          \
    Pack c;                                                                        \
    FF_UNROLL for (int i = 0; i < kParts; ++i) c.part[i] = a op b.part[i];         \
    return c;                                                                      \
  }
  FF_OPERATOR(+)
  FF_OPERATOR(-)
  FF_OPERATOR(*)
#undef FF_OPERATOR

  // x where this is positive or NaN, and otherwise zero.
  FF_INLINE Pack passes(Pack x) const {
    FF_UNROLL for (int i = 0; i < kParts; ++i) x.part[i] = part[i] <= 0 ? Vector<T, kLanes>{} : x.part[i];
    return x;
  }
  FF_INLINE Pack relu() const { return passes(*this); }

  FF_INLINE void operator+=(const Pack& other) { *this = *this + other; }
};

// One lane for each of several consecutive entries of a row. A plain sum gains nothing past eight.
template <class T>
constexpr int kBatch = kRegisterLanes<T> < 8 ? kRegisterLanes<T> : 8;
template <class T>
using Batch = Vector<T, kBatch<T>>;

template <class T>
using Register = Vector<T, kRegisterLanes<T>>;

template <class T>
FF_INLINE T sum_lanes(Register<T> x) {
  return Pack<T, kRegisterLanes<T>>{{x}}.sum();
}

template <class T>
FF_INLINE T largest_lane(Register<T> x) {
  return fold<T, kRegisterLanes<T>>(x, [](auto a, auto b) FF_LAMBDA { return greater(a, b); });
}

template <class T>
struct FloatBits;
template <>
struct FloatBits<float> {
  using Bits = uint32_t;
  static constexpr int kMantissa = 23, kBias = 127;
};
template <>
struct FloatBits<double> {
  using Bits = uint64_t;
  static constexpr int kMantissa = 52, kBias = 1023;
};

constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }

// The terms from `Term` on, divided by x^Term. Taking them in pairs halves the chain of dependent steps.
template <class T, int Term, class V>
FF_INLINE V exp_series(V x, V square) {
  constexpr T kEven = inverse_factorial(Term), kOdd = inverse_factorial(Term + 1);
  if constexpr (Term == (sizeof(T) == 4 ? 6 : 14)) {
    return kEven - V{};
  } else {
    return exp_series<T, Term + 2>(x, square) * square + (x * kOdd + kEven);
  }
}

// exp(x) for x <= 64, to about two units in the last place. NaN stays NaN. Negligible results are
// zero, since denormals are slow.
template <class T, class V>
FF_INLINE V exponential(V x) {
  using C = FloatBits<T>;
  constexpr T kNegligible = sizeof(T) == 4 ? -64 : -600;
  using Bits = Vector<typename C::Bits, sizeof(V) / sizeof(T)>;
  // Adding this rounds to an integer, and leaves its biased form in the low bits.
  constexpr T kRounder = T(3ull << (C::kMantissa - 1)) + C::kBias;
  constexpr T kLn2High = 0.693145751953125, kLn2Low = 1.4286068203094172321e-6;
  const V shifted = x * T(1.4426950408889634) + kRounder, power = shifted - kRounder;
  const V rest = x - power * kLn2High - power * kLn2Low, series = exp_series<T, 0>(rest, rest * rest);
  return x < kNegligible ? V{} : series * (V)((Bits)shifted << C::kMantissa);
}

}  // namespace fastfair::FF_ISA
