#pragma once

#include "bindings/dispatch.h"

namespace fastfair::bindings {

inline void product(uintptr_t stream, Tensor x, CsrTensors matrix, Tensor out) {
  dispatch(x, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t rows = row_count(matrix), width = padded_width(x, 1);
    kernels.product({views.csr<T>(matrix, rows), width, views.get<T>(x, x.size(0) * width, "x"),
                     views.get<T>(out, rows * width, "out")},
                    queue);
  });
}

inline const Registration product_kernels([](Module& module) { module.kernel("product", product); });

}  // namespace fastfair::bindings
