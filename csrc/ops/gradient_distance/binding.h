#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

template <bool Backward>
void gradient_distance(uintptr_t stream, Tensor total, Tensor terms, std::vector<Tensor> own,
                       std::vector<Tensor> other, OptionalTensor class_weight, bool cosine, bool swapped,
                       std::optional<std::vector<Tensor>> grads) {
  if (own.size() > kMostLayers || other.size() != own.size() ||
      (grads ? grads->size() != own.size() : Backward)) {
    throw std::invalid_argument("the lists of gradients differ in length, or are too long");
  }
  dispatch(total, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int axis = class_weight ? 1 : 0;
    const int64_t classes = class_weight ? class_weight->count() : 1;
    GradientDistance<T> p{};
    for (size_t n = 0; n < own.size(); ++n) {
      const int64_t units = own[n].ndim > axis + 1 ? own[n].size(axis) : 1, rows = classes * units;
      const int64_t width = rows ? own[n].count() / rows : 0;
      p.layers[p.layer_count++] = {views.get<T>(own[n], rows * width, "synthetic"),
                                   views.get<T>(other[n], rows * width, "real"),
                                   grads ? views.get<T>((*grads)[n], rows * width, "grads") : nullptr,
                                   p.rows,
                                   units,
                                   width};
      p.rows += rows, p.elements += rows * width;
    }
    p.cosine = cosine, p.swapped = swapped;
    p.class_weight = views.get<T>(class_weight, classes, "class_weight");
    p.terms = views.get<T>(terms, 4 * p.rows, "terms");
    p.total = views.get<T>(total, 1, "total");
    (Backward ? kernels.gradient_distance_backward : kernels.gradient_distance)(p, queue);
  });
}

inline const Registration gradient_distance_kernels([](Module& module) {
  module.kernel("gradient_distance", gradient_distance<false>);
  module.kernel("gradient_distance_backward", gradient_distance<true>);
});

}  // namespace fastfair::bindings
