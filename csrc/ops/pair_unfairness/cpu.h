#pragma once

#include "common/backend.h"
#include "cpu/traversal.h"

namespace fastfair::FF_ISA {

template <class T>
void pair_unfairness(const PairUnfairness<T>& problem, Queue) {
  parallel_range(problem.pairs, problem.width, [&](int64_t begin, int64_t end) {
    for_each_tile<T>(problem.width, [=, p = problem](auto traversal, int64_t column) {
      using Traversal = decltype(traversal);
      const T* z = p.z + column;
      for (int64_t e = begin; e < end; ++e) {
        const auto difference =
            Traversal::own(z + p.first[e] * p.width) - Traversal::own(z + p.second[e] * p.width);
        p.out[e] = (column == 0 ? 0 : p.out[e]) + p.weight[e] * Traversal::dot(difference, difference);
      }
    });
  });
}

// Adds to `out`, which starts at zero. One thread scatters, which keeps the order of the sums fixed
// and is still several times faster than sorting the pairs by their second node.
template <class T>
void pair_unfairness_backward(const PairUnfairness<T>& problem, Queue) {
  for_each_tile<T>(problem.width, [p = problem](auto traversal, int64_t column) {
    using Traversal = decltype(traversal);
    const auto add = [&](int64_t at, const auto& x)
                         FF_LAMBDA { Traversal::store(p.out + at, Traversal::own(p.out + at) + x); };
    for (int64_t e = 0; e < p.pairs;) {
      const int64_t node = p.first[e], i = node * p.width + column, stop = lesser(e + kChunk, p.pairs);
      const auto own = Traversal::own(p.z + i);
      typename Traversal::Value total{};
      for (; e < stop && p.first[e] == node; ++e) {
        const int64_t j = p.second[e] * p.width + column;
        const auto push = 2 * p.weight[e] * (Traversal::own(p.z + j) - own);
        add(j, push);
        total = total - push;
      }
      add(i, total);
    }
  });
}

}  // namespace fastfair::FF_ISA
