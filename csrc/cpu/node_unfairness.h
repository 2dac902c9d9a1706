// Everything is a sum of differences: the Laplacian's form cancels when z is nearly constant.
#pragma once

#include "common/backend.h"
#include "cpu/walk.h"

namespace fastfair::FF_ISA {

// M, Q and W of one row about a pivot, as `Summary` defines them. Q is left spread over the lanes.
template <class Walk, bool Backward, class T>
FF_INLINE auto moments(const Csr<T>& matrix, int64_t row, const typename Walk::Value& pivot, const T* z,
                       int64_t width, const T* grad) {
  const int64_t stride = Walk::kWidth == 1 ? 1 : width;
  return sum_row<Walk>(matrix, row, [&](auto& sums, const auto& step, auto weight) FF_LAMBDA {
    if constexpr (Backward) weight = weight * step.node(grad);
    const auto difference = pivot - step.row(z, stride), weighted = weight * difference;
    sums.first += weighted;
    sums.second += weighted * difference;
    sums.scalar += weight;
  });
}

// The pull on one node, and its unfairness, from the summaries of the columns that it belongs to.
template <class Walk, class T>
FF_INLINE auto spread(const Csr<T>& factor, int64_t row, const typename Walk::Value& own,
                      const Summary<T>& summary, int64_t column, int64_t width) {
  using Value = typename Walk::Value;
  return sum_row<Walk>(factor, row, [&](auto& sums, const auto& step, auto weight) FF_LAMBDA {
    const auto add = [&](const Value& pivot, const Value& first, auto total, auto second) FF_LAMBDA {
      const Value difference = own - pivot, pull = total * difference + first;
      sums.first += weight * pull;
      sums.second += weight * (difference * (pull + first));
      sums.scalar += weight * second;
    };
    if constexpr (Walk::kWidth == 1) {
      const auto [field] = step.records(summary.vectors, 4);
      add(Value{{field[0]}}, Value{{field[1]}}, Value{{field[2]}}, Value{{field[3]}});
    } else {
      const T *vectors = summary.vectors + column, *scalars = summary.scalars + 2 * step.column;
      add(step.row(vectors, 2 * width), step.row(vectors + width, 2 * width), scalars[0], scalars[1]);
    }
  });
}

template <class T>
FF_INLINE void add_tile(T& total, T part, int64_t column) {
  total = column == 0 ? part : total + part;
}

template <class T>
void summarize_columns(const NodeUnfairness<T>& p) {
  for_each_row_tile(p.transpose, p.width, [p](auto walk, int64_t k, int64_t column) FF_LAMBDA {
    using Walk = decltype(walk);
    const T* z = p.z + column;
    T* vectors = p.summary.vectors + k * p.summary.vector_stride + column;
    T* scalars = p.summary.scalars + k * p.summary.scalar_stride;
    auto pivot = Walk::own(z + p.transpose.columns[p.transpose.offsets[k]] * p.width);
    for (bool moved = false;; moved = true) {
      const auto sums = moments<Walk, false, T>(p.transpose, k, pivot, z, p.width, nullptr);
      const auto first = Walk::finish(sums.first);
      const T total = Walk::finish_scalar(sums.scalar), second = sums.second.sum();
      if (moved || !(Walk::dot(first, first) > T(1 - kLeastSpreadShare) * total * second)) {
        Walk::store(vectors, pivot);
        Walk::store(vectors + p.width, first);
        scalars[0] = total;
        return add_tile(scalars[1], second, column);
      }
      pivot = pivot - (1 / total) * first;
    }
  });
}

template <class T>
void node_unfairness(const NodeUnfairness<T>& p, Queue) {
  if (!p.factored) {
    return for_each_row_tile(p.matrix, p.width, [p](auto walk, int64_t i, int64_t column) FF_LAMBDA {
      using Walk = decltype(walk);
      const int64_t at = i * p.width + column;
      const auto sums = moments<Walk, false, T>(p.matrix, i, Walk::own(p.z + at), p.z + column, p.width, nullptr);
      Walk::store(p.pull + at, Walk::finish(sums.first));
      add_tile(p.unfairness[i], sums.second.sum(), column);
    });
  }
  summarize_columns(p);
  for_each_row_tile(p.matrix, p.width, [p](auto walk, int64_t i, int64_t column) FF_LAMBDA {
    using Walk = decltype(walk);
    const int64_t at = i * p.width + column;
    const auto sums = spread<Walk>(p.matrix, i, Walk::own(p.z + at), p.summary, column, p.width);
    Walk::store(p.pull + at, Walk::finish(sums.first));
    const T within = column == 0 ? Walk::finish_scalar(sums.scalar) : 0;
    add_tile(p.unfairness[i], sums.second.sum() + within, column);
  });
}

template <class Walk, class T>
FF_INLINE void store_gradient(const NodeUnfairnessBackward<T>& b, int64_t i, int64_t at,
                              const typename Walk::Value& incoming) {
  Walk::store(b.grad_z + at, T(2) * (b.grad[i] * Walk::own(b.forward.pull + at) + Walk::finish(incoming)));
}

template <class T>
void node_unfairness_backward(const NodeUnfairnessBackward<T>& b, Queue) {
  const int64_t width = b.forward.width;
  if (!b.forward.factored) {
    return for_each_row_tile(b.forward.transpose, width, [=](auto walk, int64_t i, int64_t column) FF_LAMBDA {
      using Walk = decltype(walk);
      const T* z = b.forward.z + column;
      const auto sums = moments<Walk, true>(b.forward.transpose, i, Walk::own(z + i * width), z, width, b.grad);
      store_gradient<Walk>(b, i, i * width + column, sums.first);
    });
  }
  for_each_row_tile(b.forward.transpose, width, [=](auto walk, int64_t k, int64_t column) FF_LAMBDA {
    using Walk = decltype(walk);
    const int64_t at = k * b.summary.vector_stride + column;
    const auto pivot = Walk::own(b.forward.summary.vectors + at);
    const auto sums = moments<Walk, true>(b.forward.transpose, k, pivot, b.forward.z + column, width, b.grad);
    Walk::store(b.summary.vectors + at, pivot);
    Walk::store(b.summary.vectors + at + width, Walk::finish(sums.first));
    b.summary.scalars[k * b.summary.scalar_stride] = Walk::finish_scalar(sums.scalar);
  });
  for_each_row_tile(b.forward.matrix, width, [=](auto walk, int64_t i, int64_t column) FF_LAMBDA {
    using Walk = decltype(walk);
    const int64_t at = i * width + column;
    const auto sums = spread<Walk>(b.forward.matrix, i, Walk::own(b.forward.z + at), b.summary, column, width);
    store_gradient<Walk>(b, i, at, sums.first);
  });
}

}  // namespace fastfair::FF_ISA
