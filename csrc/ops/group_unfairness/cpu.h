// The groups' total unfairness from the factor, in two passes over it instead of four.
//
// Each column of B is split into a subcolumn for each group. The total for a pair of subcolumns of one column
// follows from their two summaries, so the forward pass never visits the rows. Likewise the gradient on
// a subcolumn's members follows from its siblings' summaries, so the backward pass never visits the columns.
#pragma once

#include "ops/node_unfairness/cpu.h"

namespace fastfair::FF_ISA {

// The first column of a part, when the columns are cut into parts of about equal cost.
template <class T>
int64_t first_column(const GroupUnfairness<T>& p, int64_t part) {
  const int64_t subcolumn = first_row(p.split.transpose.offsets, p.split.transpose.rows, part, p.parts);
  return first_at_least(p.starts, p.columns, subcolumn);
}

// Calls body(traversal, first column of the tile, part, subcolumn, its first sibling, the end of its
// siblings). Before that, it calls prepare(begin, end) for a run of subcolumns, which is short enough to stay
// in the cache.
template <class T, class Prepare, class Body>
void for_each_subcolumn(const GroupUnfairness<T>& problem, const Prepare& prepare, const Body& shared_body) {
  const int64_t width = problem.split.width, run = 1 + 8192 / (width + 4);
  const auto part_task = [&](int64_t part, int64_t) {
    const int64_t* starts = problem.starts;
    for (int64_t from = first_column(problem, part), last = first_column(problem, part + 1); from < last;
         from += run) {
      const int64_t stop = lesser(from + run, last);
      prepare(starts[from], starts[stop]);
      for_each_tile<T>(width, [&](auto traversal, int64_t column) {
        const Body body = shared_body;
        for (int64_t k = from; k < stop; ++k) {
          const int64_t begin = starts[k], end = starts[k + 1];
          for (int64_t subcolumn = begin; subcolumn < end; ++subcolumn)
            body(traversal, column, part, subcolumn, begin, end);
        }
      });
    }
  };
  const Csr<T>& subcolumns = problem.split.transpose;
  parallel_tasks(problem.parts, part_task,
                 task_count(subcolumns.entries + kRowCost * subcolumns.rows, width));
}

template <class T>
void group_unfairness(const GroupUnfairness<T>& p) {
  const auto summarize = [&](int64_t begin, int64_t end) { summarize_columns(p.split, begin, end); };
  for_each_subcolumn(
      p, summarize,
      [p](auto traversal, int64_t column, int64_t part, int64_t s, int64_t begin, int64_t end) FF_LAMBDA {
        const Summary<T>& summary = p.split.summary;
        const int64_t width = traversal.known(p.split.width);
        const T *own = summary.vectors_of(s, width) + column, *own_scalars = summary.scalars_of(s, width);
        typename decltype(traversal)::Value between{};
        T within = 0;
        for (int64_t t = begin; t < end; ++t) {
          const T *other = summary.vectors_of(t, width) + column, *scalars = summary.scalars_of(t, width);
          const auto difference = traversal.own(own) - traversal.own(other);
          const auto first = traversal.own(other + width), own_first = traversal.own(own + width);
          const auto pull = scalars[0] * difference + first;
          between += own_scalars[0] * (difference * (pull + first)) - T(2) * (own_first * pull);
          within += scalars[0] * own_scalars[1] + own_scalars[0] * scalars[1];
        }
        p.partial[part * p.part_stride + p.slot_of[s]] +=
            traversal.total(between) + (column == 0 ? within : 0);
      });
  for (int64_t slot = 0; slot < p.slots; ++slot) {
    double total = 0;
    for (int64_t part = 0; part < p.parts; ++part) total += p.partial[part * p.part_stride + slot];
    p.sums[slot] = T(total);
  }
}

template <class T>
void group_unfairness_backward(const GroupUnfairnessBackward<T>& b) {
  for_each_subcolumn(
      b.forward, [](int64_t, int64_t) {},
      [b](auto traversal, int64_t column, int64_t, int64_t s, int64_t begin, int64_t end) FF_LAMBDA {
        const Summary<T>& summary = b.forward.split.summary;
        const int64_t width = traversal.known(b.forward.split.width);
        const auto pivot = traversal.own(summary.vectors_of(s, width) + column);
        typename decltype(traversal)::Value first{};
        T total = 0;
        for (int64_t t = begin; t < end; ++t) {
          const T* other = summary.vectors_of(t, width) + column;
          const T grad = 2 * (b.grad[b.forward.slot_of[s]] + b.grad[b.forward.slot_of[t]]);
          const T weight = *summary.scalars_of(t, width);
          first += grad * (weight * (pivot - traversal.own(other)) + traversal.own(other + width));
          total += grad * weight;
        }
        T* vectors = b.summary.vectors_of(s, width) + column;
        traversal.store(vectors, pivot);
        traversal.store(vectors + width, first);
        *b.summary.scalars_of(s, width) = total;
      });
  const NodeUnfairness<T>& p = b.forward.split;
  for_each_row_tile(p.matrix, p.width, size_of_summary(p), [b](const auto& row, int64_t column) FF_LAMBDA {
    const int64_t width = row.known(b.forward.split.width), at = row.index * width + column;
    const auto sums = spread(row, row.own(b.forward.split.z + at), b.summary, column, width);
    row.store(b.grad_z + at, row.finish(sums.first));
  });
}

}  // namespace fastfair::FF_ISA
