// Walks the entries of a sparse row, so that a kernel states its sums once for every width.
//
// A `Tile` puts columns of the dense operand in its lanes and takes one entry a step. `Across`, for
// width 1, puts entries in its lanes. Either hands the kernel a step with:
//   entry(array)         the step's items of an array that has one for each entry
//   node(array)          the neighbours' items of an array that has one for each node
//   row(array, stride)   the neighbours' rows of a matrix
#pragma once

#include "common/problems.h"
#include "cpu/gather.h"
#include "cpu/threads.h"

namespace fastfair::FF_ISA {

// Long rows are summed in chunks, which bounds both the rounding error and the buffers.
constexpr int kChunk = 256;
// How far past a chunk a walk may read: to fill its last batch, and to prefetch.
constexpr int kAhead = 48;

template <class T>
struct Chunk {
  const int32_t* columns;
  const T* weights;
  int64_t count;
};

// A copy of one of the last chunks of a matrix, with room to read ahead.
template <class T>
struct PaddedChunk {
  int32_t columns[kChunk + kAhead];
  T weights[kChunk + kAhead];

  __attribute__((noinline)) void fill(const int32_t* from_columns, const T* from_weights, int64_t count) {
    for (int64_t e = 0; e < count + kAhead; ++e) {
      columns[e] = e < count ? from_columns[e] : 0;
      weights[e] = e < count ? from_weights[e] : 0;
    }
  }

  FF_INLINE Chunk<T> chunk(const Csr<T>& matrix, int64_t begin, int64_t row_end) {
    const Chunk<T> direct{matrix.columns + begin, matrix.weights + begin,
                          lesser<int64_t>(row_end - begin, kChunk)};
    if (__builtin_expect(begin + direct.count + kAhead <= matrix.entries, 1)) return direct;
    fill(direct.columns, direct.weights, direct.count);
    return {columns, weights, direct.count};
  }
};

// A batch of entries. In a `Partial` one, the lanes that lie past the row read as zero.
template <class T, int Lanes, bool Partial>
struct BatchStep {
  using V = Vector<T, Lanes>;
  const int32_t* columns;
  int64_t position;
  int64_t count;

  FF_INLINE V or_else(V x, T fill) const {
    if constexpr (!Partial) return x;
    using Bits = typename FloatBits<T>::Bits;
    using Mask = Vector<Bits, Lanes>;
    constexpr Bits k1 = ~Bits(0);
    static constexpr Bits kMasks[16] = {k1, k1, k1, k1, k1, k1, k1, k1};
    const Mask mask = load_vector<Lanes>(kMasks + 8 - count);
    return (V)(((Mask)x & mask) | ((Mask)(fill - V{}) & ~mask));
  }

  FF_INLINE V load(const T* array) const { return or_else(load_vector<Lanes>(array + position), 0); }

  FF_INLINE V fetch(const T* array, int64_t stride) const {
    return or_else(gather<Lanes>(array, columns, stride), 0);
  }

  template <int Fields>
  FF_INLINE Record<V, Fields> records(const T* array, int64_t stride) const {
    auto record = gather_records<Fields, Lanes>(array, columns, stride);
    FF_UNROLL for (int i = 0; i < Fields; ++i) record.field[i] = or_else(record.field[i], 0);
    return record;
  }

  FF_INLINE Pack<T, Lanes> entry(const T* array) const { return {{load(array)}}; }
  FF_INLINE Pack<T, Lanes> node(const T* array) const { return {{fetch(array, 1)}}; }
  FF_INLINE Pack<T, Lanes> row(const T* array, int64_t stride) const { return {{fetch(array, stride)}}; }
};

template <int Lanes, bool Streaming = true, class T, class Body>
FF_INLINE void for_each_batch(const Chunk<T>& chunk, const Body& body) {
  int64_t at = 0;
  for (; at + Lanes < chunk.count; at += Lanes) {
    // S is read once, so it should not push what is gathered out of the cache.
    if (Streaming) __builtin_prefetch(chunk.columns + at + 128, 0, 0);
    if (Streaming) __builtin_prefetch(chunk.weights + at + 128, 0, 0);
    body(BatchStep<T, Lanes, false>{chunk.columns + at, at, Lanes});
  }
  body(BatchStep<T, Lanes, true>{chunk.columns + at, at, chunk.count - at});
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

template <class T, int Lanes = kBatch<T>, bool Streaming = true>
struct Across {
  using Value = Pack<T, Lanes>;
  using Totals = Sums<Value, Value>;
  static constexpr int kWidth = 1;

  // The width as the compiler should see it.
  static FF_INLINE int64_t known(int64_t) { return 1; }
  static FF_INLINE Value own(const T* from) { return *from - Value{}; }
  // Turns a sum that is spread over the lanes into the form that `own` gives.
  static FF_INLINE Value finish(const Value& sum) { return sum.sum() - Value{}; }
  static FF_INLINE T finish_scalar(const Value& sum) { return sum.sum(); }
  static FF_INLINE T total(const Value& x) { return x.part[0][0]; }
  static FF_INLINE T dot(const Value& a, const Value& b) { return total(a * b); }
  static FF_INLINE void store(T* to, const Value& x) { *to = x.part[0][0]; }

  template <class Body>
  static FF_INLINE Totals sum(const Chunk<T>& chunk, const Body& body) {
    Totals sums;
    for_each_batch<Lanes, Streaming>(chunk, [&](const auto& step) FF_LAMBDA { body(sums, step); });
    return sums;
  }
};

// A `Whole` tile is the full width, so the compiler knows the stride. It leaves prefetching to the processor.
template <class T, int Width, bool Whole = false>
struct Tile {
  using Value = Pack<T, Width>;
  using Totals = Sums<Value, T>;
  static constexpr int kWidth = Width;

  struct Step {
    const int32_t* columns;
    int64_t position;

    FF_INLINE int64_t column() const { return columns[position]; }
    FF_INLINE T entry(const T* array) const { return array[position]; }
    FF_INLINE T node(const T* array) const { return array[column()]; }
    FF_INLINE Value row(const T* array, int64_t stride) const {
      const T* ahead = array + columns[position + (Width > 16 ? 16 : kAhead)] * stride;
      FF_UNROLL for (int line = 0; line < Width * !Whole; line += 64 / sizeof(T)) {
        __builtin_prefetch(ahead + line, 0, Width > 16 ? 3 : 2);
      }
      return Value::load(array + column() * stride);
    }
  };

  static FF_INLINE int64_t known(int64_t width) { return Whole ? Width : width; }
  static FF_INLINE Value own(const T* from) { return Value::load(from); }
  static FF_INLINE Value finish(const Value& sum) { return sum; }
  static FF_INLINE T finish_scalar(T sum) { return sum; }
  static FF_INLINE T total(const Value& x) { return x.sum(); }
  static FF_INLINE T dot(const Value& a, const Value& b) { return total(a * b); }
  static FF_INLINE void store(T* to, const Value& x) { x.store(to); }

  template <class Body>
  static FF_INLINE Totals sum(const Chunk<T>& chunk, const Body& body) {
    Totals sums;
    int64_t at = 0;
    // A narrow tile has too few sums to hide the latency of an addition, so it keeps two sets.
    if constexpr (Value::kParts <= 2) {
      Totals odd;
      for (; at + 1 < chunk.count; at += 2) {
        body(sums, Step{chunk.columns, at});
        body(odd, Step{chunk.columns, at + 1});
      }
      sums += odd;
    }
    for (; at < chunk.count; ++at) body(sums, Step{chunk.columns, at});
    return sums;
  }
};

template <class Walk, class T, class Body>
FF_INLINE typename Walk::Totals sum_chunk(const Chunk<T>& chunk, const Body& body) {
  return Walk::sum(
      chunk, [&](auto& sums, const auto& step) FF_LAMBDA { body(sums, step, step.entry(chunk.weights)); });
}

// A row of a matrix. Most are `Short`: one chunk, which can be read in place.
template <class WalkType, class T, bool Short>
struct Row : WalkType {
  using Walk = WalkType;
  const Csr<T>& matrix;
  int64_t index, begin, end;

  // Sums body(sums, step, weight) over the row.
  template <class Body>
  FF_INLINE typename Walk::Totals sum(const Body& body) const {
    if constexpr (Short)
      return sum_chunk<Walk>(Chunk<T>{matrix.columns + begin, matrix.weights + begin, end - begin}, body);
    typename Walk::Totals totals;
    PaddedChunk<T> padded;
    for (int64_t at = begin; at < end; at += kChunk)
      totals += sum_chunk<Walk>(padded.chunk(matrix, at, end), body);
    return totals;
  }
};

// Does rows until one is not of its kind, and returns that one. The loop over short rows has a function to
// itself, with copies that no store can alias, so that all it needs stays in registers.
template <class Walk, bool Short, class T, class Body>
__attribute__((noinline)) int64_t run_of_rows(const Csr<T>& shared_matrix, int64_t row, int64_t stop,
                                              int64_t first_column, const Body& shared_body) {
  const Csr<T> matrix = shared_matrix;
  const Body body = shared_body;
  const int64_t column = Walk::kWidth == 1 ? 0 : first_column;
  for (; row < stop; ++row) {
    const int64_t begin = matrix.offsets[row], end = matrix.offsets[row + 1];
    if (Short != (end - begin <= kChunk && end + kAhead <= matrix.entries)) break;
    body(Row<Walk, T, Short>{{}, matrix, row, begin, end}, column);
  }
  return row;
}

template <class T, int Width, class Body>
FF_INLINE void tiles_from(int64_t column, int64_t width, const Body& body) {
  for (; column + Width <= width; column += Width) body(Tile<T, Width>{}, column);
  if constexpr (Width > 8) tiles_from<T, Width / 2>(column, width, body);
}

// Whether the rows that a walk gathers would not stay in the cache.
template <class T>
FF_INLINE bool is_far(int64_t rows, int64_t width) {
  return rows * width * sizeof(T) > (8 << 20);
}

// Covers the width with calls of body(walk, first column).
template <class T, class Narrow = Across<T>, class Body>
FF_INLINE void for_each_tile(int64_t width, const Body& body, bool far = false) {
  if (width == 1) return body(Narrow{}, 0);
  if (width == 4) return body(Tile<T, 4, true>{}, 0);
  if (width == 8 && !far) return body(Tile<T, 8, true>{}, 0);
  if constexpr (4 * kRegisterLanes<T> >= 16) {
    if (width == 16 && !far) return body(Tile<T, 16, true>{}, 0);
  }
  tiles_from<T, 4 * kRegisterLanes<T>>(0, width, body);
}

// Calls body(row, first column) for every row and tile.
template <class T, class Body>
void for_each_row_tile(const Csr<T>& matrix, int64_t width, const Body& body) {
  parallel_rows(matrix, width, [&](int64_t begin, int64_t end) {
    for_each_tile<T>(
        width,
        [&](auto walk, int64_t column) {
          for (int64_t row = begin; row < end;) {
            row = run_of_rows<decltype(walk), true>(matrix, row, end, column, body);
            row = run_of_rows<decltype(walk), false>(matrix, row, end, column, body);
          }
        },
        is_far<T>(matrix.rows, width));
  });
}

}  // namespace fastfair::FF_ISA
