// torch.sum's order depends on the thread count. This one's does not, and it accumulates in float64.
#pragma once

#include "common/backend.h"
#include "cpu/simd.h"

namespace fastfair::FF_ISA {

template <class T>
void group_sum(const GroupSum<T>& problem, Queue) {
  const GroupSum<T> p = problem;
  // Neighbouring nodes use different parts, so that their additions overlap.
  const int64_t parts = lesser<int64_t>(p.parts, 8);
  for (int64_t i = 0; i < parts * p.slots; ++i) p.partial[i] = 0;
  for (int64_t i = 0, part = 0; i < p.nodes; ++i, part = part + 1 == parts ? 0 : part + 1) {
    p.partial[part * p.slots + p.slot_of(i)] += p.values[i];
  }
  for (int64_t slot = 0; slot < p.slots; ++slot) {
    double total = 0;
    for (int64_t part = 0; part < parts; ++part) total += p.partial[part * p.slots + slot];
    p.sums[slot] = T(total);
  }
}

}  // namespace fastfair::FF_ISA
