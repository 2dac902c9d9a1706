// Cuts the rows of a matrix into segments: plainly, or for a large graph in column blocks.
//
// Each column block takes the next equal part of every row. Columns ascend, so those parts lie in about the
// same narrow range of nodes, which stays in the cache, and nothing has to be searched or rearranged. The
// processor cannot foresee the jumps between parts. So they are listed first, in strips, for a traversal to
// look ahead in.
#pragma once

#include "cpu/chunk.h"

namespace fastfair::FF_ISA {

// A chunk of a row, and whether it starts and ends the row. An empty row has one.
template <class T>
struct RowSegment : Chunk<T> {
  int64_t row;
  bool first, last;
  const int64_t* strips;  // if it is listed: where its own strips start, and then those of later segments
};

// A strip is this many entries. A list goes on for a chunk's worth past its last segment.
constexpr int kStrip = 16, kChunkStrips = kChunk / kStrip;

// For a traversal that gathers this many values for an entry.
template <class T>
FF_INLINE int64_t block_count(const Csr<T>& matrix, int64_t gathered) {
  constexpr int64_t kCachedBytes = 16 << 20, kShortestPart = 64;
  const int64_t wanted = 1 + matrix.rows * gathered * sizeof(T) / kCachedBytes;
  return greater<int64_t>(1, lesser(wanted, matrix.entries / (kShortestPart * matrix.rows + 1)));
}

// The rows [first_row, end_row), for one of `count` column blocks.
struct ColumnBlock {
  int64_t first_row, end_row, index = 0, count = 1;

  // Calls body(segment, its first entry). Those at the end of the matrix are read from `padded`.
  template <class T, class Body>
  FF_INLINE void for_each_segment(const Csr<T>& matrix, PaddedChunk<T>& padded, const Body& body) const {
    constexpr uint64_t kShares = 1 << 16;
    const uint64_t from = kShares * index / count, to = kShares * (index + 1) / count;
    for (int64_t row = first_row; row < end_row; ++row) {
      const int64_t start = matrix.offsets[row], stop = matrix.offsets[row + 1];
      const auto cut = [&](uint64_t share) FF_LAMBDA {
        const int64_t nearest = start + (((stop - start) * share / kShares + kStrip / 2) & -kStrip);
        return share == 0 ? start : share == kShares ? stop : lesser(nearest, stop);
      };
      int64_t begin = cut(from);
      const int64_t end = cut(to);
      if (begin == end && (start < stop || index > 0)) continue;
      do {
        const Chunk<T> chunk = padded.chunk(matrix, begin, end);
        body(RowSegment<T>{chunk, row, begin == start, begin + chunk.count == stop, nullptr}, begin);
      } while ((begin += kChunk) < end);
    }
  }

  // Calls traversal(begin, end) with runs of listed segments. The one at `end` can be read too. The matrix
  // must have a chunk of entries.
  template <class T, class Traversal>
  FF_INLINE void for_each_list(const Csr<T> matrix, const Traversal& traversal) const {
    constexpr int kSegments = 128;
    RowSegment<T> segments[kSegments + 1], *next = segments;
    int64_t strips[(kSegments + 1) * kChunkStrips], *strip = strips;
    const auto list_strips = [&](int64_t begin) FF_LAMBDA {
      for (int s = 0; s < kChunkStrips; ++s) strip[s] = lesser(begin, matrix.entries - kChunk) + s * kStrip;
    };
    const auto flush = [&](int64_t following) FF_LAMBDA {
      *next = next[-1], list_strips(following);
      traversal(segments, next);
      next = segments, strip = strips;
    };
    PaddedChunk<T> padded;
    for_each_segment(matrix, padded, [&](const RowSegment<T>& segment, int64_t begin) FF_LAMBDA {
      if (next == segments + kSegments) flush(begin);
      __builtin_prefetch(matrix.offsets + segment.row + kSegments);
      *next = segment, next++->strips = strip;
      list_strips(begin), strip += uint64_t(segment.count + kStrip - 1) / kStrip;
    });
    if (next > segments) flush(0);
  }
};

}  // namespace fastfair::FF_ISA
