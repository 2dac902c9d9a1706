// Keeps what a walk gathers in the cache on a large graph, by going over the rows several times.
//
// Each sweep takes the next equal part of every row. Columns ascend, so those parts lie in about the same
// narrow range of nodes, and nothing has to be searched or rearranged.
#pragma once

#include "common/problems.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

// The entries [begin, end) of a row. An empty part is not due, but for one of an empty row.
struct Part {
  int64_t begin, end;
  bool first, last, is_due;
};

struct OnlySweep {
  static constexpr bool kOnly = true;

  template <class T>
  FF_INLINE Part part(const Csr<T>& matrix, int64_t row) const {
    return {matrix.offsets[row], matrix.offsets[row + 1], true, true, true};
  }
};

// Asks for what lies a few rows on in arrays that have an item for each row.
template <class... Items>
FF_INLINE void prefetch_later(const Items*... items) {
  (__builtin_prefetch(reinterpret_cast<const char*>(items) + 256), ...);
}

class Sweep {
 public:
  static constexpr bool kOnly = false;

  FF_INLINE Sweep(int64_t index, int64_t count)
      : from_(kWhole * index / count), to_(kWhole * (index + 1) / count) {}

  // Also asks for a later row's part, since the processor cannot foresee the jumps.
  template <class T>
  FF_INLINE Part part(const Csr<T>& matrix, int64_t row) const {
    prefetch_later(matrix.offsets + row);
    const Part later = cut(matrix, lesser(row + 2, matrix.rows - 1));
    for (int64_t e = later.begin & -16, end = lesser(later.end, e + 256); e < end; e += 64 / sizeof(T)) {
      __builtin_prefetch(matrix.columns + e, 0, 0);
      __builtin_prefetch(matrix.weights + e, 0, 0);
    }
    return cut(matrix, row);
  }

 private:
  static constexpr int64_t kWhole = 1 << 16, kGrain = 16;

  template <class T>
  FF_INLINE Part cut(const Csr<T>& matrix, int64_t row) const {
    const int64_t start = matrix.offsets[row], length = matrix.offsets[row + 1] - start;
    const auto at = [&](int64_t share) FF_LAMBDA { return (length * share / kWhole + kGrain / 2) & -kGrain; };
    const int64_t begin = lesser(at(from_), length), end = to_ == kWhole ? length : lesser(at(to_), length);
    return {start + begin, start + end, begin == 0, end == length,
            begin < end || (length == 0 && to_ == kWhole)};
  }

  int64_t from_, to_;
};

// Calls body(sweep) for each sweep of a walk that gathers this many values for an entry.
template <class T, class Body>
FF_INLINE void for_each_sweep(const Csr<T>& matrix, int64_t gathered, const Body& body) {
  constexpr int64_t kCachedBytes = 12 << 20, kShortestPart = 64;
  const int64_t count = lesser<int64_t>(1 + matrix.rows * gathered * sizeof(T) / kCachedBytes,
                                        matrix.entries / (kShortestPart * matrix.rows + 1));
  if (count <= 1) return body(OnlySweep{});
  for (int64_t index = 0; index < count; ++index) body(Sweep(index, count));
}

}  // namespace fastfair::FF_ISA
