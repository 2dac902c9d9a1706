#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

template <class T>
Summary<T> summary_view(const Views& views, const Tensor& tensor, int64_t columns, int64_t width) {
  T* data = views.get<T>(tensor, columns * (2 * width + 2), "summary");
  return {data, data + columns * 2 * width};
}

template <class T>
NodeUnfairness<T> unfairness_view(const Views& views, const Tensor& z, const CsrTensors& matrix,
                                  const CsrTensors& transpose, bool factored, const OptionalTensor& pull,
                                  const Tensor& summary) {
  const int64_t nodes = z.size(0), width = padded_width(z, 1),
                columns = factored ? row_count(transpose) : nodes;
  return {views.csr<T>(matrix, nodes),
          views.csr<T>(transpose, columns),
          factored,
          width,
          views.get<T>(z, nodes * width, "z"),
          nullptr,
          views.get<T>(pull, nodes * width, "pull"),
          summary_view<T>(views, summary, factored ? columns : 0, width)};
}

inline void node_unfairness(uintptr_t stream, Tensor z, CsrTensors matrix, CsrTensors transpose,
                            bool factored, Tensor unfairness, Tensor pull, Tensor summary) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    auto problem = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    problem.unfairness = views.get<T>(unfairness, z.size(0), "unfairness");
    kernels.node_unfairness(problem, queue);
  });
}

inline void node_unfairness_backward(uintptr_t stream, Tensor z, CsrTensors matrix, CsrTensors transpose,
                                     bool factored, Tensor grad, Tensor pull, Tensor summary, Tensor scratch,
                                     Tensor pairs, Tensor grad_z) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const auto forward = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    kernels.node_unfairness_backward(
        {forward, views.get<T>(grad, z.size(0), "grad"),
         summary_view<T>(views, scratch, factored ? forward.transpose.rows : 0, forward.width),
         views.get<T>(pairs, 2 * z.size(0), "pairs"), views.get<T>(grad_z, z.count(), "grad_z")},
        queue);
  });
}

inline const Registration node_unfairness_kernels([](Module& module) {
  module.kernel("node_unfairness", node_unfairness);
  module.kernel("node_unfairness_backward", node_unfairness_backward);
});

}  // namespace fastfair::bindings
