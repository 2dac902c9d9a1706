// Runs a pass of attention over every row, in the way that suits the width and the size of the graph.
#pragma once

#include "ops/similarity_attention/cpu_mixing.h"

namespace fastfair::FF_ISA {

template <class T>
FF_INLINE Attention<T>& forward_of(Attention<T>& problem) {
  return problem;
}

template <class T>
FF_INLINE Attention<T>& forward_of(AttentionBackward<T>& problem) {
  return problem.forward;
}

// The loops work on copies, which no store can alias, and whose strides the compiler may know.
template <class Pass, class Problem, class T, class Traversal, bool OneHead = false>
struct MixingLoops {
  static FF_INLINE const Attention<T>& with_known_strides(Attention<T>& p) {
    p.heads = OneHead ? 1 : p.heads, p.width = Traversal::known(p.width);
    return p;
  }

  static void near(const Problem& shared, int64_t first_row, int64_t end_row) {
    Problem problem = shared;
    const Attention<T>& p = with_known_strides(forward_of(problem));
    PaddedChunk<T> padded;
    ColumnBlock{first_row, end_row}.for_each_segment(
        p.matrix, padded, [&](const RowSegment<T>& segment, int64_t) FF_LAMBDA {
          for (int64_t head = 0; head < p.heads; ++head)
            Mixer<Traversal, Pass, T>(Pass(problem, head)).template in_turn<false>(segment);
        });
  }

  static void far(const Problem& shared, const RowSegment<T>* begin, const RowSegment<T>* end) {
    Problem problem = shared;
    const Attention<T>& p = with_known_strides(forward_of(problem));
    for (int64_t head = 0; head < p.heads; ++head)
      Mixer<Traversal, Pass, T>(Pass(problem, head)).listed(begin, end);
  }
};

// Within a long or a wide row the processor runs ahead by itself, so those gain only on a larger graph.
template <class T>
FF_INLINE bool repays_listing(const Csr<T>& matrix, int64_t gathered, bool narrow) {
  const uint64_t megabytes = !narrow ? 16 : matrix.entries < 48 * matrix.rows ? 1 : 4;
  return matrix.entries >= kChunk && matrix.rows * gathered * sizeof(T) > megabytes << 20;
}

template <class Pass, template <class> class Problem, class T>
void mix_rows(Problem<T> problem) {
  const Attention<T>& p = forward_of(problem);
  using Wide = MixingLoops<Pass, Problem<T>, T, Tiles>;
  auto* near = Wide::near;
  auto* far = Wide::far;
  const auto use = [&](auto loops) { near = loops.near, far = loops.far; };
  const bool whole = with_whole_traversal<T, false>(p.width, [&](auto traversal, int64_t) {
    use(MixingLoops<Pass, Problem<T>, T, decltype(traversal)>{});
    // GUIDE has one head of width 16.
    if (p.heads == 1)
      use(MixingLoops<Pass, Problem<T>, T, decltype(traversal), decltype(traversal)::kWidth == 16>{});
  });
  const int64_t columns = p.heads * p.width, gathered = columns + 4 * p.heads;
  if (!repays_listing(p.matrix, gathered, whole))
    return parallel_rows(p.matrix, columns, [&](int64_t begin, int64_t end) { near(problem, begin, end); });
  for (int64_t index = 0, count = block_count(p.matrix, gathered); index < count; ++index) {
    parallel_rows(p.matrix, columns, [&](int64_t first_row, int64_t end_row) {
      ColumnBlock{first_row, end_row, index, count}.for_each_list(
          p.matrix, [&](const RowSegment<T>* begin, const RowSegment<T>* end) { far(problem, begin, end); });
    });
  }
}

}  // namespace fastfair::FF_ISA
