// The walk of both passes of attention, which sums the neighbours' rows with weights that it first works out.
//
// Entries are weighed with entries in the lanes, and then mixed with the width in the lanes. For one head, a
// pass has:
//   scores, rows                   the arrays that weighing and mixing gather from
//   prefetch_own(row)              asks for what it holds for a row
//   weigh(piece, step)             the step's `Weights`
//   finish(piece, tally, tiles)    stores a piece's results, or returns false to have it done again
// where tiles(body) calls body(walk, column, sum of share * row, sum of sloped * row) for each tile.
#pragma once

#include "common/dropout.h"
#include "cpu/sweeps.h"
#include "cpu/walk.h"

namespace fastfair::FF_ISA {

// One head's columns of an array that has a row for each node.
template <class T>
struct HeadColumns {
  const T* first;
  int64_t stride;
};

// What a pass wants summed over a piece's entries, before any are dropped.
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

// Stands for the walk of a width that takes several tiles.
struct Tiles {
  static constexpr int kWidth = 0;
  static FF_INLINE int64_t known(int64_t width) { return width; }
};

template <class Walk, class Pass, class T>
class Mixer {
 public:
  FF_INLINE Mixer(const Pass& pass) : pass_(pass), p_(pass.p) {}

  // Weighs a piece and then mixes it.
  template <bool Listed>
  FF_INLINE void in_turn(const Piece<T>& piece) const {
    Buffer buffer;
    Tally<T> tally;
    const auto tiles = [&](const auto& body) FF_LAMBDA {
      const auto one = [&](auto walk, int64_t column) FF_LAMBDA {
        give(body, walk, column, mix(walk, column, piece, buffer, 0, piece.count));
      };
      if constexpr (Walk::kWidth > 0) {
        one(Walk{}, 0);
      } else {
        with_tiles<T, FF_VECTOR_BYTES == 64 ? 8 : 4>(p_.width, one);
      }
    };
    do {
      tally = {};
      for (int64_t at = 0; at < piece.count; at += kLanes) {
        Listed ? look_ahead(piece, at) : piece.prefetch_after(at);
        tally += weigh(piece, at, buffer);
      }
    } while (!pass_.finish(piece, tally, tiles));
  }

  FF_INLINE void listed(const Piece<T>* next, const Piece<T>* end) const {
    if constexpr (Walk::kWidth > 0) {
      overlapped(next, end);
    } else {
      for (; next < end; ++next) prefetch_own(next, end), in_turn<true>(Piece<T>(*next));
    }
  }

 private:
  static constexpr int kLanes = kRegisterLanes<T>;
  // How early things are asked for, in strips and in pieces.
  static constexpr int kEntriesLead = kChunkStrips - 1, kNeighboursLead = 7, kPiecesLead = 4;

  struct alignas(64) Buffer {
    T share[kChunk], sloped[kChunk];
  };

  // Mixing waits for memory and weighing for its own long chain of steps. So each vector is mixed while the
  // next is weighed, which may belong to the next piece.
  FF_INLINE void overlapped(const Piece<T>* next, const Piece<T>* end) const {
    Buffer buffers[2], *own = buffers, *other = buffers + 1;
    Tally<T> ahead = weigh(*next, 0, *own);
    while (next < end) {
      const Piece<T> piece = *next;
      prefetch_own(next, end);
      Tally<T> tally = ahead;
      typename Walk::Totals totals;
      const auto mix_vector = [&](int64_t at, int64_t count) FF_LAMBDA {
        look_ahead(piece, at);
        totals += mix(Walk{}, 0, piece, *own, at, count);
      };
      int64_t at = 0;
      for (; at + kLanes < piece.count; at += kLanes) {
        tally += weigh(piece, at + kLanes, *own);
        mix_vector(at, kLanes);
      }
      ahead = weigh(next[1], 0, *other);
      // A count that the compiler knows is unrolled.
      piece.count - at == kLanes ? mix_vector(at, kLanes) : mix_vector(at, piece.count - at);
      if (pass_.finish(piece, tally, [&](const auto& body) FF_LAMBDA { give(body, Walk{}, 0, totals); })) {
        Buffer* const done = own;
        ++next, own = other, other = done;
      } else {
        ahead = weigh(piece, 0, *own);
      }
    }
  }

  FF_INLINE void prefetch_own(const Piece<T>* next, const Piece<T>* end) const {
    pass_.prefetch_own(lesser(next + kPiecesLead, end)->row);
  }

  // Asks for a later vector's entries, and for what those of a nearer one point to.
  FF_INLINE void look_ahead(const Piece<T>& piece, uint64_t at) const {
    const auto later = [&](int lead) FF_LAMBDA { return piece.strips[at / kStrip + lead] + at % kStrip; };
    const auto ask = [](const auto* entries)
                         FF_LAMBDA { __builtin_prefetch(entries), __builtin_prefetch(entries + kLanes - 1); };
    ask(p_.matrix.columns + later(kEntriesLead)), ask(p_.matrix.weights + later(kEntriesLead));
    const int32_t* columns = p_.matrix.columns + later(kNeighboursLead);
    FF_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      __builtin_prefetch(pass_.scores.first + columns[lane] * pass_.scores.stride);
      __builtin_prefetch(pass_.rows.first + columns[lane] * pass_.rows.stride);
    }
  }

  FF_INLINE Tally<T> weigh(const Piece<T>& piece, int64_t at, Buffer& to) const {
    Weights<T> weights = pass_.weigh(piece, VectorStep<T>(piece, at));
    if (p_.dropout.seed) {
      using Bits = Vector<uint32_t, kLanes>;
      const Bits own = uint32_t(piece.row) - Bits{}, other = (Bits)load_vector<kLanes>(piece.columns + at);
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
  FF_INLINE auto mix(Tile, int64_t column, const Piece<T>& piece, const Buffer& with, int64_t at,
                     int64_t count) const {
    const Chunk<T> chunk{piece.columns + at, piece.weights + at, count};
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
