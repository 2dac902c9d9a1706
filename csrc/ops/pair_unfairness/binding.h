#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

template <bool Backward>
void pair_unfairness(uintptr_t stream, Tensor z, Tensor edge_index, Tensor weight, Tensor out) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t pairs = weight.count(), width = padded_width(z, 1);
    const int64_t* nodes = views.get<int64_t>(edge_index, 2 * pairs, "edge_index");
    const auto kernel = Backward ? kernels.pair_unfairness_backward : kernels.pair_unfairness;
    if (!kernel) throw std::invalid_argument("this kernel takes CPU tensors");
    kernel({nodes, nodes + pairs, views.get<T>(weight, pairs, "weight"), pairs, width,
            views.get<T>(z, z.size(0) * width, "z"), views.get<T>(out, Backward ? z.count() : pairs, "out")},
           queue);
  });
}

inline const Registration pair_unfairness_kernels([](Module& module) {
  module.kernel("pair_unfairness", pair_unfairness<false>);
  module.kernel("pair_unfairness_backward", pair_unfairness<true>);
});

}  // namespace fastfair::bindings
