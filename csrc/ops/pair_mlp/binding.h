#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

inline void pair_mlp(uintptr_t, Tensor pairs, int step, Tensor sides, OptionalTensor weight,
                     OptionalTensor grad, OptionalTensor vectors, OptionalTensor out) {
  const int64_t n = pairs.size(0), width = pairs.size(2), side = n * width;
  // For each step, the sizes of weight, grad, vectors and out.
  const int64_t sizes[][4] = {{0, 0, 0, 0},
                              {width * width, 0, width, 2 * side},
                              {0, 0, 3 * width, n * n},
                              {0, n * n, 3 * width, 2 * side},
                              {width * width, n * n, 5 * width, (1 + kPairParts) * side}};
  if (step < 0 || step > 4 || width % 16 || width > kMostPairWidth)
    throw std::invalid_argument("pair_mlp has no such step or width");
  dispatch_cpu(pairs, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    const auto get = [&](const OptionalTensor& tensor, int which, const char* name) {
      return sizes[step][which] ? views.get<T>(tensor.value(), sizes[step][which], name) : nullptr;
    };
    kernels.pair_mlp({PairStep(step), n, width, views.get<T>(pairs, n * side, "pairs"),
                      views.get<T>(sides, 2 * side, "sides"), get(weight, 0, "weight"), get(grad, 1, "grad"),
                      get(vectors, 2, "vectors"), get(out, 3, "out")});
  });
}

inline const Registration pair_mlp_kernels([](Module& module) { module.kernel("pair_mlp", pair_mlp); });

}  // namespace fastfair::bindings
