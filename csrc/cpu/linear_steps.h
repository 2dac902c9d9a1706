// GCond's inner loop for a linear model: steps of Adam on the mean cross-entropy of a few nodes.
// Classes lie in the lanes, since BLAS is slow on products this thin.
#pragma once

#include "common/backend.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

// For each of `count` outputs, finish(output, the sum over n < terms of factor(output, n) * vectors[n]).
template <class T, class Factor, class Finish>
FF_INLINE void mix_vectors(int64_t count, int64_t terms, const T* vectors, int64_t stride,
                           const Factor& factor, const Finish& finish) {
  using Value = Pack<T, kClassStep>;
  constexpr int kBlock = 8 / Value::kParts;
  for (int64_t next = 0; next < count; next += kBlock) {
    // The last block overlaps the one before it, or repeats its first output if there is none.
    const int64_t first = greater<int64_t>(0, lesser(next, count - kBlock)), step = count >= kBlock;
    Value sums[kBlock] = {};
    for (int64_t n = 0; n < terms; ++n) {
      const Value vector = Value::load(vectors + n * stride);
      FF_UNROLL for (int k = 0; k < kBlock; ++k) {
        sums[k] += factor(step ? first + k : lesser<int64_t>(k, count - 1), n) * vector;
      }
    }
    FF_UNROLL for (int k = 0; k < kBlock; ++k) {
      if (first + k >= next && first + k < count) finish(first + k, sums[k]);
    }
  }
}

template <class T>
void linear_steps(const LinearSteps<T>& problem) {
  const LinearSteps<T> p = problem;
  const int64_t size = p.features * p.stride;
  T *means = p.state, *squares = p.state + size, *gradient = p.state + 2 * size;
  for (int64_t step = p.done + 1; step <= p.done + p.steps; ++step) {
    for (int64_t c = 0; c < p.stride; c += kClassStep) {
      mix_vectors(
          p.nodes, p.features, p.weight + c, p.stride,
          [&](int64_t i, int64_t d) FF_LAMBDA { return p.x[i * p.features + d]; },
          [&](int64_t i, const auto& logits) FF_LAMBDA { logits.store(p.errors + i * p.stride + c); });
    }
    for (int64_t i = 0; i < p.nodes; ++i) {
      T *error = p.errors + i * p.stride, largest = error[0], total = 0;
      for (int64_t c = 0; c < p.classes; ++c) largest = greater(largest, error[c]);
      for (int64_t c = 0; c < p.stride; c += kBatch<T>) {
        store_vector<kBatch<T>>(error + c, exp_nonpositive<T>(load_vector<kBatch<T>>(error + c) - largest));
      }
      for (int64_t c = 0; c < p.classes; ++c) total += error[c];
      for (int64_t c = 0; c < p.stride; ++c)
        error[c] = c < p.classes ? (error[c] / total - (c == p.y[i])) / p.nodes : 0;
    }
    for (int64_t c = 0; c < p.stride; c += kClassStep) {
      mix_vectors(
          p.features, p.nodes, p.errors + c, p.stride,
          [&](int64_t d, int64_t i) FF_LAMBDA { return p.x[i * p.features + d]; },
          [&](int64_t d, const auto& sum) FF_LAMBDA { sum.store(gradient + d * p.stride + c); });
    }
    const T rate = p.rate / (1 - __builtin_pow(0.9, step)),
            unbias = 1 / square_root(1 - __builtin_pow(0.999, step));
#pragma GCC ivdep
    for (int64_t at = 0; at < size; ++at) {
      means[at] += T(0.1) * (gradient[at] - means[at]);
      squares[at] += T(0.001) * (gradient[at] * gradient[at] - squares[at]);
      p.weight[at] -= rate * means[at] / (square_root(squares[at]) * unbias + T(1e-8));
    }
  }
}

}  // namespace fastfair::FF_ISA
