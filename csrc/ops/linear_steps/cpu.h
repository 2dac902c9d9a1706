// GCond's inner loop for a linear model: steps of Adam on the mean cross-entropy of a few nodes.
// BLAS is slow on products this thin.
#pragma once

#include "common/backend.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

// Both products keep a block of sums in registers: for this many classes, and for kBlock nodes or vectors.
constexpr int kClasses = 4, kBlock = FF_VECTOR_BYTES == 64 ? 4 : 2;

template <class T>
FF_INLINE void store_logits(const LinearSteps<T>& p, int64_t first_node, int64_t first_class) {
  using Value = Pack<T, kRegisterLanes<T>>;
  Value sums[kBlock][kClasses] = {};
  const auto node = [&](int k) FF_LAMBDA { return lesser(first_node + k, p.nodes - 1); };
  for (int64_t d = 0; d < p.features; d += kRegisterLanes<T>) {
    FF_UNROLL for (int k = 0; k < kBlock; ++k) {
      const Value x = Value::load(p.x + node(k) * p.features + d);
      FF_UNROLL for (int c = 0; c < kClasses; ++c) sums[k][c] +=
          x * Value::load(p.weight + (first_class + c) * p.features + d);
    }
  }
  FF_UNROLL for (int k = 0; k < kBlock; ++k) {
    FF_UNROLL for (int c = 0; c < kClasses; ++c) p.errors[node(k) * p.stride + first_class + c] =
        sums[k][c].sum();
  }
}

template <int Width, class T>
FF_INLINE void store_gradient_from(const LinearSteps<T>& p, int64_t d, int64_t first_class, T* gradient) {
  for (; d + Width <= p.features; d += Width) {
    Pack<T, Width> sums[kClasses] = {};
    for (int64_t i = 0; i < p.nodes; ++i) {
      const auto x = Pack<T, Width>::load(p.x + i * p.features + d);
      FF_UNROLL for (int c = 0; c < kClasses; ++c) sums[c] += p.errors[i * p.stride + first_class + c] * x;
    }
    FF_UNROLL for (int c = 0; c < kClasses; ++c) sums[c].store(gradient + (first_class + c) * p.features + d);
  }
  if constexpr (Width > kRegisterLanes<T>)
    store_gradient_from<kRegisterLanes<T>>(p, d, first_class, gradient);
}

template <class T>
void linear_steps(const LinearSteps<T>& problem) {
  const LinearSteps<T> p = problem;
  T *means = p.state, *squares = means + p.stride * p.features, *gradient = squares + p.stride * p.features;
  for (int64_t step = p.done + 1; step <= p.done + p.steps; ++step) {
    for (int64_t i = 0; i < p.nodes; i += kBlock) {
      for (int64_t c = 0; c < p.classes; c += kClasses) store_logits(p, i, c);
    }
    for (int64_t i = 0; i < p.nodes; ++i) {
      T *error = p.errors + i * p.stride, largest = error[0], total = 0;
      for (int64_t c = 0; c < p.classes; ++c) largest = greater(largest, error[c]);
      for (int64_t c = 0; c < p.stride; c += kBatch<T>) {
        store_vector<kBatch<T>>(error + c, exponential<T>(load_vector<kBatch<T>>(error + c) - largest));
      }
      for (int64_t c = 0; c < p.classes; ++c) total += error[c];
      for (int64_t c = 0; c < p.stride; ++c)
        error[c] = c < p.classes ? (error[c] / total - (c == p.y[i])) / p.nodes : 0;
    }
    for (int64_t c = 0; c < p.classes; c += kClasses)
      store_gradient_from<kBlock * kRegisterLanes<T>>(p, 0, c, gradient);
    const T rate = p.rate / (1 - __builtin_pow(0.9, step)),
            unbias = 1 / square_root(1 - __builtin_pow(0.999, step));
#pragma GCC ivdep
    for (int64_t at = 0; at < p.classes * p.features; ++at) {
      means[at] += T(0.1) * (gradient[at] - means[at]);
      squares[at] += T(0.001) * (gradient[at] * gradient[at] - squares[at]);
      p.weight[at] -= rate * means[at] / (square_root(squares[at]) * unbias + T(1e-8));
    }
  }
}

}  // namespace fastfair::FF_ISA
