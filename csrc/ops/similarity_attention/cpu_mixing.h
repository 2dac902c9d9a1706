// The traversal of both passes of attention, which sums the neighbours' rows with weights that it first works
// out.
//
// Entries are weighed with entries in the lanes, and then mixed with the width in the lanes. For one head, a
// pass has:
//   scores, rows                   the arrays that weighing and mixing gather from
//   prefetch_own(row)              asks for what it holds for a row
//   weigh(segment, step)             the step's `Weights`
//   finish(segment, tally, tiles)    stores a segment's results, or returns false to have it done again
// where tiles(body) calls body(traversal, column, sum of share * row, sum of sloped * row) for each tile.
#pragma once

#include "cpu/traversal.h"
#include "ops/similarity_attention/cpu_column_blocks.h"
#include "ops/similarity_attention/dropout.h"

namespace fastfair::FF_ISA {

// One head's columns of an array that has a row for each node.
template <class T>
struct HeadColumns {
  const T* first;
  int64_t stride;
};

// What a pass wants summed over a segment's entries, before any are dropped.
template <class T>
using Tally = Sums<Register<T>, T>;

template <class T>
struct Weights {
  Register<T> share, sloped;
  Tally<T> tally;
};

// A full vector of entries, of which the last may belong to later rows.
template <class T>
struct VectorStep : BatchStep<T, false, false, kRegisterLanes<T>> {
  FF_INLINE VectorStep(const Chunk<T>& chunk, int64_t at)
      : VectorStep::BatchStep{chunk.columns + at, at, chunk.count - at} {}

  FF_INLINE Register<T> in_row(Register<T> x, T otherwise = 0) const {
    return first_lanes<T, kRegisterLanes<T>>(int32_t(this->count)) ? x : otherwise - Register<T>{};
  }
};

// Stands for the traversal of a width that takes several tiles.
struct Tiles {
  static constexpr int kWidth = 0;
  static FF_INLINE int64_t known(int64_t width) { return width; }
};

template <class Traversal, class Pass, class T>
class Mixer {
 public:
  FF_INLINE Mixer(const Pass& pass) : pass_(pass), p_(pass.p) {}

  // Weighs a segment and then mixes it.
  template <bool Listed>
  FF_INLINE void in_turn(const RowSegment<T>& segment) const {
    Buffer buffer;
    Tally<T> tally;
    const auto tiles = [&](const auto& body) FF_LAMBDA {
      const auto one = [&](auto traversal, int64_t column) FF_LAMBDA {
        give(body, traversal, column, mix(traversal, column, segment, buffer, 0, segment.count));
      };
      if constexpr (Traversal::kWidth > 0) {
        one(Traversal{}, 0);
      } else {
        with_tiles<T, FF_VECTOR_BYTES == 64 ? 8 : 4>(p_.width, one);
      }
    };
    do {
      tally = {};
      for (int64_t at = 0; at < segment.count; at += kLanes) {
        Listed ? look_ahead(segment, at) : segment.prefetch_after(at);
        tally += weigh(segment, at, buffer);
      }
    } while (!pass_.finish(segment, tally, tiles));
  }

  FF_INLINE void listed(const RowSegment<T>* next, const RowSegment<T>* end) const {
    if constexpr (Traversal::kWidth > 0) {
      overlapped(next, end);
    } else {
      for (; next < end; ++next) prefetch_own(next, end), in_turn<true>(RowSegment<T>(*next));
    }
  }

 private:
  static constexpr int kLanes = kRegisterLanes<T>;
  // How early things are asked for, in strips and in segments.
  static constexpr int kEntriesLead = kChunkStrips - 1, kNeighboursLead = 7, kSegmentsLead = 4;

  struct alignas(64) Buffer {
    T share[kChunk], sloped[kChunk];
  };

  // Mixing waits for memory and weighing for its own long chain of steps. So each vector is mixed while the
  // next is weighed, which may belong to the next segment.
  FF_INLINE void overlapped(const RowSegment<T>* next, const RowSegment<T>* end) const {
    Buffer buffers[2], *own = buffers, *other = buffers + 1;
    Tally<T> ahead = weigh(*next, 0, *own);
    while (next < end) {
      const RowSegment<T> segment = *next;
      prefetch_own(next, end);
      Tally<T> tally = ahead;
      typename Traversal::Totals totals;
      const auto mix_vector = [&](int64_t at, int64_t count) FF_LAMBDA {
        look_ahead(segment, at);
        totals += mix(Traversal{}, 0, segment, *own, at, count);
      };
      int64_t at = 0;
      for (; at + kLanes < segment.count; at += kLanes) {
        tally += weigh(segment, at + kLanes, *own);
        mix_vector(at, kLanes);
      }
      ahead = weigh(next[1], 0, *other);
      // A count that the compiler knows is unrolled.
      segment.count - at == kLanes ? mix_vector(at, kLanes) : mix_vector(at, segment.count - at);
      if (pass_.finish(segment, tally,
                       [&](const auto& body) FF_LAMBDA { give(body, Traversal{}, 0, totals); })) {
        Buffer* const done = own;
        ++next, own = other, other = done;
      } else {
        ahead = weigh(segment, 0, *own);
      }
    }
  }

  FF_INLINE void prefetch_own(const RowSegment<T>* next, const RowSegment<T>* end) const {
    pass_.prefetch_own(lesser(next + kSegmentsLead, end)->row);
  }

  // Asks for a later vector's entries, and for what those of a nearer one point to.
  FF_INLINE void look_ahead(const RowSegment<T>& segment, uint64_t at) const {
    const auto later = [&](int lead) FF_LAMBDA { return segment.strips[at / kStrip + lead] + at % kStrip; };
    const auto ask = [](const auto* entries)
                         FF_LAMBDA { __builtin_prefetch(entries), __builtin_prefetch(entries + kLanes - 1); };
    ask(p_.matrix.columns + later(kEntriesLead)), ask(p_.matrix.weights + later(kEntriesLead));
    const int32_t* columns = p_.matrix.columns + later(kNeighboursLead);
    FF_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      __builtin_prefetch(pass_.scores.first + columns[lane] * pass_.scores.stride);
      __builtin_prefetch(pass_.rows.first + columns[lane] * pass_.rows.stride);
    }
  }

  FF_INLINE Tally<T> weigh(const RowSegment<T>& segment, int64_t at, Buffer& to) const {
    Weights<T> weights = pass_.weigh(segment, VectorStep<T>(segment, at));
    if (p_.dropout.seed) {
      using Bits = Vector<uint32_t, kLanes>;
      const Bits own = uint32_t(segment.row) - Bits{},
                 other = (Bits)load_vector<kLanes>(segment.columns + at);
      const Bits hash = dropout_hash(*p_.dropout.seed, pass_.head, Pass::kTransposed ? other : own,
                                     Pass::kTransposed ? own : other);
      const Register<T> mask =
          __builtin_convertvector(hash >= p_.dropout.threshold, Register<T>) * T(-p_.dropout.scale);
      weights.share *= mask, weights.sloped *= mask;
    }
    store_vector<kLanes>(to.share + at, weights.share);
    store_vector<kLanes>(to.sloped + at, weights.sloped);
    return weights.tally;
  }

  template <class Tile>
  FF_INLINE auto mix(Tile, int64_t column, const RowSegment<T>& segment, const Buffer& with, int64_t at,
                     int64_t count) const {
    const Chunk<T> chunk{segment.columns + at, segment.weights + at, count};
    return Tile::template sum<false>(chunk, [&](auto& sums, const auto& step) FF_LAMBDA {
      const auto row = step.row(pass_.rows.first + column, pass_.rows.stride);
      sums.first += step.entry(with.share + at) * row;
      sums.second += step.entry(with.sloped + at) * row;
    });
  }

  template <class Body, class Tile>
  static FF_INLINE void give(const Body& body, Tile tile, int64_t column, const typename Tile::Totals& sums) {
    body(tile, column, Tile::finish(sums.first), Tile::finish(sums.second));
  }

  const Pass& pass_;
  const Attention<T>& p_;
};

}  // namespace fastfair::FF_ISA
