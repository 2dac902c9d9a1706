// The kernels of graph condensation.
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
      const int64_t units = own[n].dimensions > axis + 1 ? own[n].size(axis) : 1, rows = classes * units;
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

}  // namespace fastfair::bindings
