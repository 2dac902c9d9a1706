#pragma once

#include "common/csr.h"

namespace fastfair {

// sums[1 + p] adds the values of group p, and sums[0] the rest. With no `group`, all go to sums[0].
template <class T>
struct GroupSum {
  const T* values;
  const int64_t* group;
  int64_t nodes;
  int64_t slots;
  int64_t parts;
  double* partial;  // [parts, slots]
  T* sums;

  FF_INLINE int64_t slot_of(int64_t i) const {
    const uint64_t slot = group ? uint64_t(group[i]) + 1 : 0;
    return slot < uint64_t(slots) ? slot : 0;
  }
};

}  // namespace fastfair
