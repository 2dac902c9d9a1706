#pragma once

#include "common/backend.h"
#include "cpu/walk.h"

namespace fastfair::FF_ISA {

template <class T>
void product(const Product<T>& p, Queue) {
  for_each_row_tile(p.matrix, p.width, [p](auto walk, int64_t i, int64_t column) FF_LAMBDA {
    using Walk = decltype(walk);
    const auto totals = sum_row<Walk>(p.matrix, i, [&](auto& sums, const auto& step, auto weight) FF_LAMBDA {
      sums.first += weight * step.row(p.x + column, p.width);
    });
    Walk::store(p.out + i * p.width + column, Walk::finish(totals.first));
  });
}

}  // namespace fastfair::FF_ISA
