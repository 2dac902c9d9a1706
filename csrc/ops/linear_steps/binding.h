#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

inline void linear_steps(uintptr_t, Tensor x, Tensor y, Tensor weight, Tensor state, Tensor errors,
                         int64_t classes, int64_t done, int64_t steps, double rate) {
  const int64_t nodes = x.size(0), features = x.size(1), stride = weight.size(0), size = features * stride;
  if (stride % kClassStep || features % kFeatureStep || classes < 1 || classes > stride)
    throw std::invalid_argument("weight is not padded");
  dispatch_cpu(x, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    kernels.linear_steps({nodes, classes, features, stride, done, steps, rate,
                          views.get<T>(x, nodes * features, "x"), views.get<int64_t>(y, nodes, "y"),
                          views.get<T>(weight, size, "weight"), views.get<T>(state, 3 * size, "state"),
                          views.get<T>(errors, nodes * stride, "errors")});
  });
}

inline const Registration linear_steps_kernels([](Module& module) {
  module.kernel("linear_steps", linear_steps);
});

}  // namespace fastfair::bindings
