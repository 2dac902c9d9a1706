#pragma once

#include "common/inline.h"

namespace fastfair {

// Asks for a line to be brought to the second-level cache. GCC drops a loop or a call that only prefetches,
// unless it has a side effect.
FF_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

}  // namespace fastfair
