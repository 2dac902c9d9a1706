// Sparse rows in ascending order, by counting instead of comparing.
#pragma once

#include "common/csr.h"
#include "cpu/prefetch.h"

namespace fastfair {

// Rows that are being written. cursors[i] is the next free place in row i. Null weights are not kept.
template <class T>
struct OpenRows {
  int64_t* cursors;
  int32_t* columns;
  T* weights;

  // Rows are written in no order, so a row's cursor is asked for well ahead, and then its next place.
  template <class Index>
  FF_INLINE void expect(const Index* rows, int64_t at, int64_t count) const {
    if (at + 64 >= count) return;
    prefetch(cursors + rows[at + 64]);
    prefetch(columns + cursors[rows[at + 32]]);
    if (weights) prefetch(weights + cursors[rows[at + 32]]);
  }

  void append(int64_t row, int64_t column, T weight) const {
    const int64_t at = cursors[row]++;
    columns[at] = int32_t(column);
    if (weights) weights[at] = weight;
  }
};

template <class T>
void transpose_into(const Csr<T>& matrix, const OpenRows<T>& out) {
  for (int64_t i = 0; i < matrix.rows; ++i) {
    for (int64_t e = matrix.offsets[i], end = matrix.offsets[i + 1]; e < end; ++e) {
      out.expect(matrix.columns, e, matrix.entries);
      out.append(matrix.columns[e], i, out.weights ? matrix.weights[e] : 1);
    }
  }
}

struct Edges {
  const int64_t *first, *second;
  const double* weights;  // null if all are 1
  int64_t count, nodes;

  bool counts(int64_t e) const { return first[e] != second[e] && (!weights || weights[e] > 0); }
};

// The symmetric A + I, in which a repeated pair keeps its largest weight. `offsets` and `starts` hold
// nodes + 1 zeros. `loose` and `out` have room for 2 * count + nodes entries, and share their cursors.
inline void symmetrize(const Edges edges, int64_t* starts, const OpenRows<double> loose,
                       const OpenRows<double> out, int64_t* offsets) {
  for (int64_t e = 0; e < edges.count; ++e) {
    if (edges.counts(e)) ++starts[edges.first[e] + 1], ++starts[edges.second[e] + 1];
  }
  for (int64_t i = 0; i < edges.nodes; ++i) {
    starts[i + 1] += starts[i] + 1;
    loose.cursors[i] = starts[i];
    loose.append(i, i, 1);
  }
  for (int64_t e = 0; e < edges.count; ++e) {
    loose.expect(edges.first, e, edges.count), loose.expect(edges.second, e, edges.count);
    if (!edges.counts(e)) continue;
    const double weight = edges.weights ? edges.weights[e] : 1;
    loose.append(edges.first[e], edges.second[e], weight);
    loose.append(edges.second[e], edges.first[e], weight);
  }
  // Each row drops its repeats in place. `seen` holds one past where a column was last written.
  int64_t *seen = loose.cursors, kept = 0;
  for (int64_t i = 0; i < edges.nodes; ++i) seen[i] = 0;
  for (int64_t i = 0; i < edges.nodes; offsets[++i] = kept) {
    const int64_t row_start = kept;
    for (int64_t e = starts[i], end = starts[i + 1]; e < end; ++e) {
      const int32_t j = loose.columns[e];
      const bool repeat = seen[j] > row_start;
      const int64_t at = repeat ? seen[j] - 1 : kept;
      if (loose.weights && (!repeat || loose.weights[e] > loose.weights[at]))
        loose.weights[at] = loose.weights[e];
      loose.columns[at] = j, seen[j] = at + 1, kept += !repeat;
    }
  }
  // A symmetric matrix is its own transpose, and transposing sorts the rows.
  for (int64_t i = 0; i < edges.nodes; ++i) out.cursors[i] = offsets[i];
  transpose_into<double>({offsets, loose.columns, loose.weights, edges.nodes, kept, nullptr, 0}, out);
}

}  // namespace fastfair
