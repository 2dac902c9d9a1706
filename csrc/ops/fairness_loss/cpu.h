// The fairness loss from the groups' totals. As a dozen tensor ops, it outweighs the rest on a small graph.
#pragma once

#include <cstdint>

namespace fastfair {

// U is scales * sums, and a slot whose scale is 0 is not compared.
template <class T>
T fairness_loss_of(int64_t slots, const T* sums, const double* scales, double alpha, double beta,
                   double epsilon, T* gradient) {
  double loss = 0;
  for (int64_t p = 0; p < slots; ++p) {
    const double own = scales[p] * sums[p] + epsilon;
    double by_own = 0;
    for (int64_t q = 0; q < slots && scales[p] != 0 && beta != 0; ++q) {
      if (scales[q] == 0) continue;
      const double other = scales[q] * sums[q] + epsilon, ratio = own / other, inverse = other / own;
      loss += beta * (ratio - 1) * (ratio - 1);
      by_own += 2 * ((ratio - 1) * ratio - (inverse - 1) * inverse) / own;
    }
    loss += alpha / 2 * sums[p];
    gradient[p] = T(alpha / 2 + beta * scales[p] * by_own);
  }
  return T(loss);
}

}  // namespace fastfair
