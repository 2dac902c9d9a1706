#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

inline void group_sum(uintptr_t stream, Tensor values, OptionalTensor group, Tensor partial, Tensor sums) {
  dispatch(values, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t nodes = values.count(), slots = sums.count(), parts = partial.size(0);
    if (parts == 0 || slots == 0) throw std::invalid_argument("partial is empty");
    kernels.group_sum(
        {views.get<T>(values, nodes, "values"), views.get<int64_t>(group, nodes, "group"), nodes, slots,
         parts, views.get<double>(partial, parts * slots, "partial"), views.get<T>(sums, slots, "sums")},
        queue);
  });
}

inline const Registration group_sum_kernels([](Module& module) { module.kernel("group_sum", group_sum); });

}  // namespace fastfair::bindings
