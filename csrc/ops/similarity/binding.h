// Building sparse matrices, on the CPU.
#pragma once

#include "bindings/dispatch.h"
#include "ops/similarity/problem.h"
#include "ops/similarity/sorting.h"

namespace fastfair::bindings {

inline Overlap overlap_view(const Tensor& rows, const CsrTensors& matrix, const CsrTensors& transpose,
                            int64_t workers) {
  if (!rows.is_cpu() || workers < 1) throw std::invalid_argument("S is built on the CPU");
  const Views views(rows);
  return {views.csr<double>(matrix, row_count(matrix)), views.csr<double>(transpose, row_count(transpose)),
          views.get<int64_t>(rows, rows.count(), "rows"), rows.count(), workers};
}

inline void unit_rows(uintptr_t, Tensor scales, CsrTensors matrix, Tensor by_row, Tensor by_column) {
  if (!scales.is_cpu()) throw std::invalid_argument("S is built on the CPU");
  const Views views(scales);
  const auto source = views.csr<double>(matrix, row_count(matrix));
  scale_to_unit_rows(source, views.get<double>(scales, source.rows, "scales"),
                     views.get<double>(by_row, source.entries, "by_row"),
                     views.get<double>(by_column, source.entries, "by_column"));
}

inline void hubs(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose, Tensor out) {
  find_hubs(overlap_view(rows, matrix, transpose, INT64_MAX),
            Views(rows).get<int64_t>(out, row_count(matrix), "hubs"));
}

inline void count_similar(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose, Tensor hubs,
                          int64_t workers, Tensor counts) {
  const Views views(rows);
  const int64_t nodes = row_count(matrix);
  count_overlaps(overlap_view(rows, matrix, transpose, workers), views.get<int64_t>(hubs, nodes, "hubs"),
                 views.get<int64_t>(counts, nodes, "counts"));
}

inline void fill_similar(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose,
                         OptionalTensor row_sums, Tensor offsets, Tensor columns, Tensor weights,
                         int64_t workers) {
  dispatch_cpu(weights, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const int64_t nodes = row_count(matrix), entries = columns.count();
    fill_overlaps<T>(
        overlap_view(rows, matrix, transpose, workers),
        {views.get<double>(row_sums, nodes, "row_sums"),
         views.get<int64_t>(offsets, rows.count() + 1, "offsets"),
         views.get<int32_t>(columns, entries, "columns"), views.get<T>(weights, entries, "weights")});
  });
}

inline void transpose(uintptr_t, Tensor weights, CsrTensors matrix, Tensor cursors, Tensor columns) {
  dispatch_cpu(weights, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const auto source = views.csr<T>(matrix, row_count(matrix));
    transpose_into<T>(source, {views.get<int64_t>(cursors, cursors.count(), "cursors"),
                               views.get<int32_t>(columns, source.entries, "columns"),
                               views.get<T>(weights, source.entries, "weights")});
  });
}

// counters holds the offsets and two rows of scratch. columns and weights hold the result and one.
inline void symmetrize_edges(uintptr_t, Tensor edge_index, OptionalTensor edge_weight, Tensor counters,
                             Tensor columns, OptionalTensor weights) {
  if (!edge_index.is_cpu()) throw std::invalid_argument("this kernel takes CPU tensors");
  const Views views(edge_index);
  const int64_t count = edge_index.size(1), nodes = counters.size(1) - 1, room = 2 * count + nodes;
  const int64_t* pairs = views.get<int64_t>(edge_index, 2 * count, "edge_index");
  int64_t *offsets = views.get<int64_t>(counters, 3 * (nodes + 1), "counters"),
          *cursors = offsets + nodes + 1;
  int32_t* out = views.get<int32_t>(columns, 2 * room, "columns");
  double* out_weights = views.get<double>(weights, 2 * room, "weights");
  symmetrize({pairs, pairs + count, views.get<double>(edge_weight, count, "edge_weight"), count, nodes},
             cursors + nodes + 1, {cursors, out + room, out_weights ? out_weights + room : nullptr},
             {cursors, out, out_weights}, offsets);
}

inline const Registration similarity_kernels([](Module& module) {
  module.kernel("unit_rows", unit_rows);
  module.kernel("find_hubs", hubs);
  module.kernel("count_similar", count_similar);
  module.kernel("fill_similar", fill_similar);
  module.kernel("transpose", transpose);
  module.kernel("symmetrize", symmetrize_edges);
});

}  // namespace fastfair::bindings
