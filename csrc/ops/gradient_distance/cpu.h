#pragma once

#include "common/backend.h"
#include "cpu/traversal.h"

namespace fastfair::FF_ISA {

constexpr int64_t kMostRun = 128;

// Calls body(layer, begin, end) for runs of rows that fit in the first-level cache.
template <class T, class Body>
void for_each_gradient_rows(const GradientDistance<T>& p, const Body& body) {
  parallel_range(p.rows, 32 + (p.rows ? p.elements / p.rows : 0), [&](int64_t row, int64_t end) {
    for (int64_t index = p.layer_of(row); row < end; ++index) {
      const GradientLayer<T> layer = p.layers[index];
      const int64_t stop = index + 1 < p.layer_count ? lesser(end, p.layers[index + 1].first_row) : end;
      const int64_t run = lesser(1 + 1024 / (layer.width + 1), kMostRun);
      for (; row < stop; row = lesser(row + run, stop)) body(layer, row, lesser(row + run, stop));
    }
  });
}

// For each row: own . other, |own|^2 and |other|^2; or for squared error, |own - other|^2 and zeros.
template <class T>
__attribute__((noinline)) void sums_of_rows(bool cosine, const GradientLayer<T> layer, int64_t begin,
                                            int64_t end, T (*__restrict out)[kMostRun]) {
  const auto add = [cosine](auto& dot, auto& own, auto& other, auto u, auto v) FF_LAMBDA {
    if (cosine) {
      dot += u * v, own += u * u, other += v * v;
    } else {
      dot += (u - v) * (u - v);
    }
  };
  const int64_t width = layer.width, start = (begin - layer.first_row) * width, rows = end - begin;
  const T *own = layer.own + start, *other = layer.other + start;
  for (int64_t row = 0; row < rows; ++row) out[0][row] = out[1][row] = out[2][row] = 0;
  int64_t done = 0;
  const auto add_vectors = [&](auto zero) FF_LAMBDA {
    using Value = decltype(zero);
    constexpr int kStep = sizeof(Value) / sizeof(T);
    const int64_t stop = width - (width - done) % kStep;
    for (int64_t row = 0; row < rows && done < stop; ++row) {
      Value a{}, b{}, c{};
      for (int64_t at = row * width + done; at < row * width + stop; at += kStep)
        add(a, b, c, Value::load(own + at), Value::load(other + at));
      out[0][row] += a.sum(), out[1][row] += b.sum(), out[2][row] += c.sum();
    }
    done = stop;
  };
  add_vectors(Pack<T, 2 * kRegisterLanes<T>>{});
  add_vectors(Pack<T, kBatch<T>>{});
  for (; done < width; ++done) {
    for (int64_t row = 0; row < rows; ++row)
      add(out[0][row], out[1][row], out[2][row], own[row * width + done], other[row * width + done]);
  }
}

template <class T>
FF_INLINE void store_row_gradients(const GradientDistance<T>& p, const GradientLayer<T>& layer, int64_t begin,
                                   int64_t end, T scale) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t start = (row - layer.first_row) * layer.width;
    const T *own = layer.own + start, *other = layer.other + start;
    T* __restrict grad = layer.grad_own + start;
    const T own_factor = scale * p.own_factor(row), cross = scale * p.cross_factor(row);
    if (p.cosine) {
      for (int64_t at = 0; at < layer.width; ++at) grad[at] = own_factor * own[at] + cross * other[at];
    } else {
      for (int64_t at = 0; at < layer.width; ++at) grad[at] = cross * (other[at] - own[at]);
    }
  }
}

template <class T>
void gradient_distance(const GradientDistance<T>& p, Queue) {
  for_each_gradient_rows(p, [&](const GradientLayer<T>& layer, int64_t begin, int64_t end) FF_LAMBDA {
    T sums[3][kMostRun];
    sums_of_rows(p.cosine, layer, begin, end, sums);
    // On narrow rows the roots and divisions are most of the work, so they get a loop that vectorises.
    for (int64_t row = begin; row < end;) {
      const int64_t stop =
          lesser(end, row + layer.rows_per_class - (row - layer.first_row) % layer.rows_per_class);
      const T weight = p.weight_of(layer, row);
#pragma GCC ivdep
      for (int64_t at = row - begin; at < stop - begin; ++at)
        p.store_terms(begin + at, weight, sums[0][at], square_root(sums[1][at]), square_root(sums[2][at]));
      row = stop;
    }
    if (layer.grad_own) store_row_gradients(p, layer, begin, end, T(1));
  });
  double totals[4] = {};
  for (int64_t row = 0; row < p.rows; row += 4) {
    FF_UNROLL for (int n = 0; n < 4; ++n) totals[n] += row + n < p.rows ? p.terms[4 * (row + n)] : 0;
  }
  *p.total = T(totals[0] + totals[1] + totals[2] + totals[3]);
}

template <class T>
void gradient_distance_backward(const GradientDistance<T>& p, Queue) {
  for_each_gradient_rows(p, [&](const GradientLayer<T>& layer, int64_t begin, int64_t end)
                                FF_LAMBDA { store_row_gradients(p, layer, begin, end, *p.total); });
}

}  // namespace fastfair::FF_ISA
