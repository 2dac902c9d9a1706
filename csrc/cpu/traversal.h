// Traverses the entries of a sparse row, so that a kernel states its sums once for every width.
//
// `Across`, `Packed` and `Tile` lay entries and columns out in their lanes. Each hands the kernel a step
// with:
//   entry(array)         the step's items of an array that has one for each entry
//   node(array)          the neighbours' items of an array that has one for each node
//   row(array, stride)   the neighbours' rows of a matrix
// `Packed` and `Tile` also have node_pair and row_pair, for two of those that lie side by side.
#pragma once

#include <type_traits>

#include "cpu/across.h"
#include "cpu/packed.h"
#include "cpu/threads.h"
#include "cpu/tile.h"

namespace fastfair::FF_ISA {

template <class Traversal, class T, class Body>
FF_INLINE typename Traversal::Totals sum_chunk(const Chunk<T>& chunk, const Body& body) {
  return Traversal::template sum<true>(
      chunk, [&](auto& sums, const auto& step) FF_LAMBDA { body(sums, step, step.entry(chunk.weights)); });
}

// A row of a matrix. Most are `Short`: one chunk, which can be read in place.
template <class TraversalType, class T, bool Short>
struct Row : TraversalType {
  using Traversal = TraversalType;
  const Csr<T>& matrix;
  int64_t index, begin, end;

  // Sums body(sums, step, weight) over the row.
  template <class Body>
  FF_INLINE typename Traversal::Totals sum(const Body& body) const {
    if constexpr (Short)
      return sum_chunk<Traversal>(Chunk<T>{matrix.columns + begin, matrix.weights + begin, end - begin},
                                  body);
    typename Traversal::Totals totals;
    PaddedChunk<T> padded;
    for (int64_t at = begin; at < end; at += kChunk)
      totals += sum_chunk<Traversal>(padded.chunk(matrix, at, end), body);
    return totals;
  }
};

// Does rows until one is not of its kind, and returns that one. The loop over short rows has a function to
// itself, with copies that no store can alias, so that all it needs stays in registers.
template <class Traversal, bool Short, class T, class Body>
__attribute__((noinline)) int64_t run_of_rows(const Csr<T>& shared_matrix, int64_t row, int64_t stop,
                                              int64_t first_column, const Body& shared_body) {
  const Csr<T> matrix = shared_matrix;
  const Body body = shared_body;
  const int64_t column = Traversal::kWidth < 8 ? 0 : first_column;
  for (; row < stop; ++row) {
    const int64_t begin = matrix.offsets[row], end = matrix.offsets[row + 1];
    if (Short != (end - begin <= kChunk && end + kAhead <= matrix.entries)) break;
    body(Row<Traversal, T, Short>{{}, matrix, row, begin, end}, column);
  }
  return row;
}

template <class T, int Width, class Body>
FF_INLINE void tiles_from(int64_t column, int64_t width, const Body& body) {
  for (; column + Width <= width; column += Width) body(Tile<T, Width>{}, column);
  if constexpr (Width > 8) tiles_from<T, Width / 2>(column, width, body);
}

// Covers the width with calls of body(tile, first column), for tiles of up to this many registers.
template <class T, int Registers = 4, class Body>
FF_INLINE void with_tiles(int64_t width, const Body& body) {
  tiles_from<T, Registers * kRegisterLanes<T>>(0, width, body);
}

// Whether to prefetch what a traversal gathers from arrays of this many values. Within a long row the
// processor runs ahead by itself, until the arrays leave the last cache.
template <class T>
FF_INLINE bool is_far(const Csr<T>& matrix, int64_t gathered) {
  return gathered * sizeof(T) > (matrix.entries < 32 * matrix.rows ? 1u << 19 : 1u << 23);
}

template <class T, int Width, bool Far, bool Packing>
using WholeTraversal = std::conditional_t<(Packing && 2 * Width <= kRegisterLanes<T>), Packed<T, Width, Far>,
                                          Tile<T, Width, true, Far>>;

// Calls body(traversal, 0) if one traversal covers the width, and says whether it did.
template <class T, bool Far, bool Packing = true, class Body>
FF_INLINE bool with_whole_traversal(int64_t width, const Body& body) {
  if (width == 1) return body(Across<T, Far>{}, 0), true;
  if (width == 2) return body(WholeTraversal<T, 2, Far, Packing>{}, 0), true;
  if (width == 4) return body(WholeTraversal<T, 4, Far, Packing>{}, 0), true;
  if (width == 8) return body(WholeTraversal<T, 8, Far, Packing>{}, 0), true;
  if constexpr (4 * kRegisterLanes<T> >= 16) {
    if (width == 16) return body(WholeTraversal<T, 16, Far, Packing>{}, 0), true;
  }
  return false;
}

// Covers the width with calls of body(tile, first column), for work on whole rows of a dense matrix.
template <class T, class Body>
FF_INLINE void for_each_tile(int64_t width, const Body& body) {
  if (!with_whole_traversal<T, false, false>(width, body)) with_tiles<T>(width, body);
}

// Calls body(row, first column) for each tile of the rows [begin, end). The body gathers from arrays of
// `gathered` values.
template <class T, class Body>
void traverse_rows(const Csr<T>& matrix, int64_t begin, int64_t end, int64_t width, int64_t gathered,
                   const Body& body) {
  const auto run = [&](auto traversal, int64_t column) {
    for (int64_t row = begin; row < end;) {
      row = run_of_rows<decltype(traversal), true>(matrix, row, end, column, body);
      row = run_of_rows<decltype(traversal), false>(matrix, row, end, column, body);
    }
  };
  const bool done = is_far(matrix, gathered) ? with_whole_traversal<T, true>(width, run)
                                             : with_whole_traversal<T, false>(width, run);
  if (!done) with_tiles<T>(width, run);
}

// The same for every row, in parallel.
template <class T, class Body>
void for_each_row_tile(const Csr<T>& matrix, int64_t width, int64_t gathered, const Body& body) {
  parallel_rows(matrix, width, [&](int64_t begin, int64_t end) {
    traverse_rows(matrix, begin, end, width, gathered, body);
  });
}

}  // namespace fastfair::FF_ISA
