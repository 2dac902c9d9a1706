// Walks the entries of a sparse row, so that a kernel states its sums once for every width.
//
// A `Tile` puts columns of the dense operand in its lanes and takes one entry a step. `Across`, for
// width 1, puts entries in its lanes. Either hands the kernel a step with:
//   entry(array)         the step's items of an array that has one for each entry
//   node(array)          the neighbours' items of an array that has one for each node
//   row(array, stride)   the neighbours' rows of a matrix
#pragma once

#include "common/problems.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace fastfair::FF_ISA {

// Long rows are summed in chunks, which bounds both the rounding error and the buffers.
constexpr int kChunk = 256;

struct Entries {
  const int32_t* columns;
  int64_t count;
  int64_t readable;  // how far the arrays reach, which is usually past the row
};

template <class T>
FF_INLINE Entries entries_between(const Csr<T>& matrix, int64_t begin, int64_t end) {
  return {matrix.columns + begin, end - begin, matrix.entries - begin};
}

// A batch of entries. The lanes of a `Partial` one that lie past the row read as zero.
template <class T, bool Partial>
struct BatchStep {
  static constexpr int kSize = kBatch<T>;
  const int32_t* columns;
  int64_t position;
  int64_t count;
  bool in_bounds;

  FF_INLINE Batch<T> or_else(Batch<T> x, T fill) const {
    if constexpr (!Partial) return x;
    static constexpr T kLane[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load_vector<kSize>(kLane) < T(count) ? x : fill - Batch<T>{};
  }

  FF_INLINE Batch<T> load(const T* array) const {
    if (!Partial || in_bounds) return or_else(load_vector<kSize>(array + position), 0);
    T rest[kSize] = {};
    for (int lane = 0; lane < count; ++lane) rest[lane] = array[position + lane];
    return load_vector<kSize>(rest);
  }

  FF_INLINE Batch<T> fetch(const T* array, int64_t stride) const {
    return or_else(gather(array, columns, stride), 0);
  }

  FF_INLINE Record<Batch<T>> records(const T* array, int64_t stride) const {
    Record<Batch<T>> record = gather_records(array, columns, stride);
    FF_UNROLL for (int i = 0; i < 4; ++i) record.field[i] = or_else(record.field[i], 0);
    return record;
  }

  FF_INLINE Pack<T, kSize> entry(const T* array) const { return {{load(array)}}; }
  FF_INLINE Pack<T, kSize> node(const T* array) const { return {{fetch(array, 1)}}; }
  FF_INLINE Pack<T, kSize> row(const T* array, int64_t stride) const { return {{fetch(array, stride)}}; }
};

template <class T, class Body>
FF_INLINE void for_each_batch(const Entries& entries, const Body& body) {
  constexpr int kSize = kBatch<T>;
  int64_t at = 0;
  for (; at + kSize < entries.count; at += kSize) body(BatchStep<T, false>{entries.columns + at, at, kSize, true});
  if (at == entries.count) return;
  BatchStep<T, true> last{entries.columns + at, at, entries.count - at, at + kSize <= entries.readable};
  int32_t padded[kSize];
  if (__builtin_expect(!last.in_bounds, 0)) {
    for (int lane = 0; lane < kSize; ++lane) padded[lane] = last.columns[lane < last.count ? lane : 0];
    last.columns = padded;
  }
  body(last);
}

// Whatever a kernel leaves unused is optimised away.
template <class Value, class Scalar>
struct Sums {
  Value first{}, second{};
  Scalar scalar{};

  FF_INLINE void operator+=(const Sums& other) {
    first += other.first;
    second += other.second;
    scalar += other.scalar;
  }
};

template <class T>
struct Across {
  using Value = Pack<T, kBatch<T>>;
  using Totals = Sums<Value, Value>;
  static constexpr int kWidth = 1;

  static FF_INLINE Value own(const T* from) { return *from - Value{}; }
  // Turns a sum that is spread over the lanes into the form that `own` gives.
  static FF_INLINE Value finish(const Value& sum) { return sum.sum() - Value{}; }
  static FF_INLINE T finish_scalar(const Value& sum) { return sum.sum(); }
  static FF_INLINE T dot(const Value& a, const Value& b) { return a.part[0][0] * b.part[0][0]; }
  static FF_INLINE void store(T* to, const Value& x) { *to = x.part[0][0]; }

  template <class Body>
  static FF_INLINE Totals sum(const Entries& entries, const Body& body) {
    Totals sums;
    for_each_batch<T>(entries, [&](const auto& step) FF_LAMBDA { body(sums, step); });
    return sums;
  }
};

template <class T, int Width>
struct Tile {
  using Value = Pack<T, Width>;
  using Totals = Sums<Value, T>;
  static constexpr int kWidth = Width;

  struct Step {
    int64_t column;
    int64_t position;
    FF_INLINE T entry(const T* array) const { return array[position]; }
    FF_INLINE T node(const T* array) const { return array[column]; }
    FF_INLINE Value row(const T* array, int64_t stride) const { return Value::load(array + column * stride); }
  };

  static FF_INLINE Value own(const T* from) { return Value::load(from); }
  static FF_INLINE Value finish(const Value& sum) { return sum; }
  static FF_INLINE T finish_scalar(T sum) { return sum; }
  static FF_INLINE T dot(const Value& a, const Value& b) { return (a * b).sum(); }
  static FF_INLINE void store(T* to, const Value& x) { x.store(to); }

  template <class Body>
  static FF_INLINE Totals sum(const Entries& entries, const Body& body) {
    Totals sums;
    int64_t at = 0;
    // A narrow tile has too few sums to hide the latency of an addition, so it keeps two sets.
    if constexpr (Value::kParts <= 2) {
      Totals odd;
      for (; at + 1 < entries.count; at += 2) {
        body(sums, Step{entries.columns[at], at});
        body(odd, Step{entries.columns[at + 1], at + 1});
      }
      sums += odd;
    }
    for (; at < entries.count; ++at) body(sums, Step{entries.columns[at], at});
    return sums;
  }
};

// Sums body(sums, step, weight) over one row of a matrix.
template <class Walk, class T, class Body>
FF_INLINE typename Walk::Totals sum_row(const Csr<T>& matrix, int64_t row, const Body& body) {
  typename Walk::Totals totals;
  const int64_t end = matrix.offsets[row + 1];
  for (int64_t begin = matrix.offsets[row]; begin < end; begin += kChunk) {
    const T* weights = matrix.weights + begin;
    totals += Walk::sum(entries_between(matrix, begin, lesser(begin + kChunk, end)),
                        [&](auto& sums, const auto& step) FF_LAMBDA { body(sums, step, step.entry(weights)); });
  }
  return totals;
}

template <class T, int Width, class Body>
FF_INLINE void tiles_from(int64_t column, int64_t width, const Body& body) {
  for (; column + Width <= width; column += Width) body(Tile<T, Width>{}, column);
  if constexpr (Width > 4) tiles_from<T, Width / 2>(column, width, body);
}

// Covers the width with calls of body(walk, first column).
template <class T, class Body>
FF_INLINE void for_each_tile(int64_t width, const Body& body) {
  if (width == 1) return body(Across<T>{}, 0);
  tiles_from<T, 4 * kRegisterLanes<T>>(0, width, body);
}

// Calls body(walk, row, first column) for every row and tile.
template <class T, class Body>
void for_each_row_tile(const Csr<T>& matrix, int64_t width, const Body& body) {
  parallel_rows(matrix, width, [&](int64_t begin, int64_t end) {
    for_each_tile<T>(width, [&](auto walk, int64_t column) {
      // A private copy, which the compiler knows that no store can change.
      const Body local = body;
      for (int64_t row = begin; row < end; ++row) local(walk, row, column);
    });
  });
}

}  // namespace fastfair::FF_ISA
