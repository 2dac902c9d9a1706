#pragma once

#include "common/backend.h"
#include "cpu/traversal.h"

namespace fastfair::FF_ISA {

template <class T>
void product(const Product<T>& p, Queue) {
  for_each_row_tile(
      p.matrix, p.width, p.matrix.rows * p.width, [p](const auto& row, int64_t column) FF_LAMBDA {
        const int64_t width = row.known(p.width);
        const auto totals = row.sum([&](auto& sums, const auto& step, auto weight)
                                        FF_LAMBDA { sums.first += weight * step.row(p.x + column, width); });
        row.store(p.out + row.index * width + column, row.finish(totals.first));
      });
}

}  // namespace fastfair::FF_ISA
