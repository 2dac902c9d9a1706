// Everything is a sum of differences: the Laplacian's form cancels when z is nearly constant.
#pragma once

#include "common/backend.h"
#include "cpu/traversal.h"

namespace fastfair::FF_ISA {

// M, Q and W of one row about a pivot, as `Summary` defines them. Q is left spread over the lanes.
template <bool Backward, class Row, class T>
FF_INLINE auto moments(const Row& row, const typename Row::Value& pivot, const T* z, int64_t width,
                       const T* grad = nullptr) {
  using Value = typename Row::Value;
  return row.sum([&](auto& sums, const auto& step, auto weight) FF_LAMBDA {
    Value other;
    if constexpr (Backward && Row::kWidth == 1) {
      const auto [field] = step.template records<2>(grad, 2);
      other = {{field[0]}};
      weight = weight * Value{{field[1]}};
    } else {
      other = step.row(z, width);
      if constexpr (Backward) weight = weight * step.node(grad);
    }
    const Value difference = pivot - other, weighted = weight * difference;
    sums.first += weighted;
    sums.second += weighted * difference;
    sums.scalar += weight;
  });
}

// The pull on one node, and its unfairness, from the summaries of the columns that it belongs to.
template <class Row, class T>
FF_INLINE auto spread(const Row& row, const typename Row::Value& own, const Summary<T>& summary,
                      int64_t column, int64_t width) {
  using Value = typename Row::Value;
  return row.sum([&](auto& sums, const auto& step, auto weight) FF_LAMBDA {
    const auto add = [&](const Value& pivot, const Value& first, auto total, auto second) FF_LAMBDA {
      const Value difference = own - pivot, pull = total * difference + first;
      sums.first += weight * pull;
      sums.second += weight * (difference * (pull + first));
      sums.scalar += weight * second;
    };
    if constexpr (Row::kWidth == 1) {
      const auto [field] = step.template records<4>(summary.vectors, 4);
      add(Value{{field[0]}}, Value{{field[1]}}, Value{{field[2]}}, Value{{field[3]}});
    } else {
      const auto [vectors] = step.row_pair(summary.vectors + column, summary.vector_stride(width), width);
      const auto [scalars] = step.node_pair(summary.scalars_of(0, width), summary.scalar_stride(width));
      add(vectors[0], vectors[1], scalars[0], scalars[1]);
    }
  });
}

template <class T>
FF_INLINE void add_tile(T& total, T part, int64_t column) {
  total = column == 0 ? part : total + part;
}

// How many values a traversal over the columns gathers from, and one over the rows.
template <class T>
FF_INLINE int64_t size_of_z(const NodeUnfairness<T>& p) {
  return p.matrix.rows * p.width;
}
template <class T>
FF_INLINE int64_t size_of_summary(const NodeUnfairness<T>& p) {
  return p.transpose.rows * (2 * p.width + 2);
}

template <class T>
void summarize_columns(const NodeUnfairness<T>& p, int64_t begin, int64_t end) {
  traverse_rows(p.transpose, begin, end, p.width, size_of_z(p),
                [p](const auto& row, int64_t column) FF_LAMBDA {
                  const int64_t width = row.known(p.width);
                  const T* z = p.z + column;
                  T *vectors = p.summary.vectors_of(row.index, width) + column,
                    *scalars = p.summary.scalars_of(row.index, width);
                  auto pivot = row.own(z + row.matrix.columns[row.begin] * width);
                  for (bool moved = false;; moved = true) {
                    const auto sums = moments<false>(row, pivot, z, width);
                    const auto first = row.finish(sums.first);
                    const T total = row.finish_scalar(sums.scalar), second = sums.second.sum();
                    const bool off_centre = is_off_centre(row.dot(first, first), total, second);
                    if (__builtin_expect(moved || !off_centre, 1)) {
                      row.store(vectors, pivot);
                      row.store(vectors + width, first);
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
    return for_each_row_tile(p.matrix, p.width, size_of_z(p), [p](const auto& row, int64_t column) FF_LAMBDA {
      const int64_t width = row.known(p.width), at = row.index * width + column;
      const auto sums = moments<false>(row, row.own(p.z + at), p.z + column, width);
      row.store(p.pull + at, row.finish(sums.first));
      add_tile(p.unfairness[row.index], sums.second.sum(), column);
    });
  }
  parallel_rows(p.transpose, p.width, [&](int64_t begin, int64_t end) { summarize_columns(p, begin, end); });
  for_each_row_tile(p.matrix, p.width, size_of_summary(p), [p](const auto& row, int64_t column) FF_LAMBDA {
    const int64_t width = row.known(p.width), at = row.index * width + column;
    const auto sums = spread(row, row.own(p.z + at), p.summary, column, width);
    row.store(p.pull + at, row.finish(sums.first));
    const T within = column == 0 ? row.finish_scalar(sums.scalar) : 0;
    add_tile(p.unfairness[row.index], sums.second.sum() + within, column);
  });
}

template <class Row, class T>
FF_INLINE void store_gradient(const NodeUnfairnessBackward<T>& b, const Row& row, int64_t at,
                              const typename Row::Value& incoming) {
  row.store(b.grad_z + at,
            T(2) * ((b.grad[row.index] + b.more_pull) * row.own(b.forward.pull + at) + row.finish(incoming)));
}

template <class T>
void node_unfairness_backward(const NodeUnfairnessBackward<T>& b, Queue) {
  const NodeUnfairness<T>& p = b.forward;
  const T* grad = b.grad;
  if (p.width == 1) {
    for (int64_t i = 0; i < p.matrix.rows; ++i) b.pairs[2 * i] = p.z[i], b.pairs[2 * i + 1] = b.grad[i];
    grad = b.pairs;
  }
  if (!p.factored) {
    return for_each_row_tile(
        p.transpose, p.width, size_of_z(p), [b, grad](const auto& row, int64_t column) FF_LAMBDA {
          const int64_t width = row.known(b.forward.width), at = row.index * width + column;
          const auto sums = moments<true>(row, row.own(b.forward.z + at), b.forward.z + column, width, grad);
          store_gradient(b, row, at, sums.first);
        });
  }
  for_each_row_tile(p.transpose, p.width, size_of_z(p), [b, grad](const auto& row, int64_t column) FF_LAMBDA {
    const int64_t width = row.known(b.forward.width);
    const auto pivot = row.own(b.forward.summary.vectors_of(row.index, width) + column);
    const auto sums = moments<true>(row, pivot, b.forward.z + column, width, grad);
    T* vectors = b.summary.vectors_of(row.index, width) + column;
    row.store(vectors, pivot);
    row.store(vectors + width, row.finish(sums.first));
    *b.summary.scalars_of(row.index, width) = row.finish_scalar(sums.scalar);
  });
  for_each_row_tile(p.matrix, p.width, size_of_summary(p), [b](const auto& row, int64_t column) FF_LAMBDA {
    const int64_t width = row.known(b.forward.width), at = row.index * width + column;
    store_gradient(b, row, at, spread(row, row.own(b.forward.z + at), b.summary, column, width).first);
  });
}

}  // namespace fastfair::FF_ISA
