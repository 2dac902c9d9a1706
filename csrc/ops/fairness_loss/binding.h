#pragma once

#include "bindings/dispatch.h"
#include "ops/fairness_loss/cpu.h"

namespace fastfair::bindings {

inline void fairness_loss(uintptr_t, Tensor sums, Tensor scales, double alpha, double beta, double epsilon,
                          Tensor loss, Tensor gradient) {
  dispatch_cpu(sums, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const int64_t slots = sums.count();
    *views.get<T>(loss, 1, "loss") = fairness_loss_of<T>(
        slots, views.get<T>(sums, slots, "sums"), views.get<double>(scales, slots, "scales"), alpha, beta,
        epsilon, views.get<T>(gradient, slots, "gradient"));
  });
}

inline const Registration fairness_loss_kernels([](Module& module) {
  module.kernel("fairness_loss", fairness_loss);
});

}  // namespace fastfair::bindings
