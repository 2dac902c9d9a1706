#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

// value, score_dst, score_src, out, out_by_dst, softmax
using AttentionTensors = std::array<Tensor, 6>;

template <class T>
Attention<T> attention_view(const Views& views, const AttentionTensors& tensors, const CsrTensors& matrix,
                            double negative_slope, double dropout, const OptionalTensor& seed) {
  const auto& [value, score_dst, score_src, out, out_by_dst, softmax] = tensors;
  const int64_t nodes = value.size(0), heads = value.size(1), width = padded_width(value, 2),
                slots = nodes * heads;
  if (!(dropout >= 0 && dropout < 1)) throw std::invalid_argument("dropout must be in [0, 1)");
  return {views.csr<T>(matrix, nodes),
          heads,
          width,
          views.get<T>(value, slots * width, "value"),
          views.get<T>(score_dst, slots, "score_dst"),
          views.get<T>(score_src, slots, "score_src"),
          T(negative_slope),
          {views.get<int64_t>(seed, 1, "seed"), uint32_t(dropout * 0x1p32), 1 / (1 - dropout)},
          views.get<T>(out, slots * width, "out"),
          views.get<T>(out_by_dst, slots * width, "out_by_dst"),
          views.get<T>(softmax, slots * 2, "softmax")};
}

inline void similarity_attention(uintptr_t stream, AttentionTensors tensors, CsrTensors matrix,
                                 double negative_slope, double dropout, OptionalTensor seed, Tensor slopes) {
  dispatch(tensors[0], stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    auto problem = attention_view<T>(views, tensors, matrix, negative_slope, dropout, seed);
    problem.slopes = views.get<T>(slopes, problem.matrix.rows * problem.heads, "slopes");
    kernels.similarity_attention(problem, queue);
  });
}

inline void similarity_attention_backward(uintptr_t stream, AttentionTensors tensors, CsrTensors transpose,
                                          double negative_slope, double dropout, OptionalTensor seed,
                                          Tensor grad, Tensor records, Tensor grad_value, Tensor grad_dst,
                                          Tensor grad_src) {
  dispatch(tensors[0], stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const auto forward = attention_view<T>(views, tensors, transpose, negative_slope, dropout, seed);
    const int64_t slots = forward.matrix.rows * forward.heads, values = slots * forward.width;
    kernels.similarity_attention_backward(
        {forward, views.get<T>(grad, values, "grad"), views.get<T>(records, slots * 4, "records"),
         views.get<T>(grad_value, values, "grad_value"), views.get<T>(grad_dst, slots, "grad_dst"),
         views.get<T>(grad_src, slots, "grad_src")},
        queue);
  });
}

inline const Registration similarity_attention_kernels([](Module& module) {
  module.kernel("similarity_attention", similarity_attention);
  module.kernel("similarity_attention_backward", similarity_attention_backward);
});

}  // namespace fastfair::bindings
