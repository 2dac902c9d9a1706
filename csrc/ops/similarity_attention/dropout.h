// The dropout mask is a hash of (seed, head, row, column), so both passes agree with nothing stored.
#pragma once

#include "common/inline.h"
#include "ops/similarity_attention/problem.h"

namespace fastfair {

// `Bits` is uint32_t or a vector of them.
template <class Bits>
FF_INLINE Bits scramble(Bits x) {
  x = (x ^ (x >> 16)) * 0x21f0aaadu;
  x = (x ^ (x >> 15)) * 0x735a2d97u;
  return x ^ (x >> 15);
}

template <class Bits>
FF_INLINE Bits dropout_hash(int64_t seed, int64_t head, Bits row, Bits column) {
  const uint32_t row_key = scramble(uint32_t(seed) + uint32_t(head));
  const uint32_t column_key = uint32_t(seed >> 32);
  return scramble(scramble(row ^ row_key) + (column ^ column_key) * 0x61c88647u);
}

}  // namespace fastfair
