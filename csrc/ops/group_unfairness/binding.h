// Unfairness summed by group. On a small graph each tensor op costs as much as a pass over it, so the CPU's
// entry points do the small steps around their kernels too, in scratch of their own.
#pragma once

#include "ops/node_unfairness/binding.h"

namespace fastfair::bindings {

// A figure for the nodes in no group, and then for each group. With `pairs`, the tensor that it stands for
// leaves out the first, and has each of the others over its group's number of pairs.
template <class T>
class BySlot {
 public:
  BySlot(const Views& views, const Tensor& tensor, const OptionalTensor& pairs)
      : count_(tensor.count()),
        items_(views.get<T>(tensor, count_, "the groups' tensor")),
        pairs_(views.get<int64_t>(pairs, count_, "pairs")),
        slots_(pairs_ ? 1 + count_ : 0) {}

  int64_t size() const { return pairs_ ? 1 + count_ : count_; }
  T* totals() { return pairs_ ? slots_.data() : items_; }

  void store_totals() const {
    for (int64_t p = 0; pairs_ && p < count_; ++p) items_[p] = slots_[1 + p] / T(pairs_[p]);
  }

  // The gradient of the totals, if the tensor is a gradient.
  const T* gradient() {
    for (int64_t p = 0; pairs_ && p < count_; ++p) slots_[1 + p] = items_[p] / T(pairs_[p]);
    return totals();
  }

 private:
  int64_t count_;
  T* items_;
  const int64_t* pairs_;
  std::vector<T> slots_;
};

template <class T>
GroupUnfairness<T> split_factor_view(const Views& views, const Tensor& z, const CsrTensors& matrix,
                                     const CsrTensors& transpose, const Tensor& starts, const Tensor& slots,
                                     const Tensor& summary, int64_t slot_count) {
  constexpr int64_t kParts = 64;
  return {unfairness_view<T>(views, z, matrix, transpose, true, std::nullopt, summary),
          views.get<int64_t>(starts, starts.count(), "starts"),
          views.get<int64_t>(slots, row_count(transpose), "slots"),
          starts.count() - 1,
          slot_count,
          kParts};
}

inline void group_unfairness(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose,
                             OptionalTensor pairs, Tensor starts, Tensor slots, Tensor result,
                             Tensor summary) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    BySlot<T> sums(views, result, pairs);
    auto problem = split_factor_view<T>(views, z, matrix, transpose, starts, slots, summary, sums.size());
    // Each part's sums get cache lines of their own.
    problem.part_stride = sums.size() + 15;
    std::vector<double> partial(problem.parts * problem.part_stride);
    problem.partial = partial.data(), problem.sums = sums.totals();
    kernels.group_unfairness(problem);
    sums.store_totals();
  });
}

inline void group_unfairness_backward(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose,
                                      OptionalTensor pairs, Tensor starts, Tensor slots, Tensor grad,
                                      Tensor summary, Tensor scratch, Tensor grad_z) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    BySlot<T> grads(views, grad, pairs);
    const auto forward =
        split_factor_view<T>(views, z, matrix, transpose, starts, slots, summary, grads.size());
    kernels.group_unfairness_backward({forward, grads.gradient(),
                                       summary_view<T>(views, scratch, slots.count(), forward.split.width),
                                       views.get<T>(grad_z, z.count(), "grad_z")});
  });
}

inline void summed_unfairness(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose,
                              OptionalTensor pairs, OptionalTensor group, bool factored, Tensor result,
                              Tensor pull, Tensor summary) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    constexpr int64_t kParts = 8;
    const int64_t nodes = z.size(0);
    BySlot<T> sums(views, result, pairs);
    const std::unique_ptr<T[]> unfairness(new T[nodes]);
    std::vector<double> partial(kParts * sums.size());
    auto problem = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    problem.unfairness = unfairness.get();
    kernels.node_unfairness(problem, {});
    kernels.group_sum({unfairness.get(), views.get<int64_t>(group, nodes, "group"), nodes, sums.size(),
                       kParts, partial.data(), sums.totals()},
                      {});
    sums.store_totals();
  });
}

// Were every node's weight that of the slot `majority`, the gradient would be a multiple of the pull. The
// transpose then holds only the others' entries. A negative `majority` is none.
inline void summed_unfairness_backward(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose,
                                       OptionalTensor pairs, OptionalTensor group, bool factored,
                                       int64_t majority, Tensor grad, Tensor pull, Tensor summary,
                                       Tensor scratch, Tensor grad_z) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    const int64_t nodes = z.size(0);
    BySlot<T> grads(views, grad, pairs);
    if (majority >= grads.size()) throw std::invalid_argument("majority is not a slot");
    const T *by_slot = grads.gradient(), usual = majority < 0 ? 0 : by_slot[majority];
    const GroupSum<T> grouping{nullptr, views.get<int64_t>(group, nodes, "group"), nodes, grads.size()};
    const std::unique_ptr<T[]> weights(new T[3 * nodes]);
    for (int64_t i = 0; i < nodes; ++i) weights[i] = by_slot[grouping.slot_of(i)] - usual;
    const auto forward = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    kernels.node_unfairness_backward(
        {forward, weights.get(),
         summary_view<T>(views, scratch, factored ? forward.transpose.rows : 0, forward.width),
         weights.get() + nodes, views.get<T>(grad_z, z.count(), "grad_z"), 2 * usual},
        {});
  });
}

inline const Registration group_unfairness_kernels([](Module& module) {
  module.kernel("group_unfairness", group_unfairness);
  module.kernel("group_unfairness_backward", group_unfairness_backward);
  module.kernel("summed_unfairness", summed_unfairness);
  module.kernel("summed_unfairness_backward", summed_unfairness_backward);
});

}  // namespace fastfair::bindings
