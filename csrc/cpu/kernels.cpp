// Compiled once for each instruction set. Use nothing inline from the standard library here: the
// linker could keep this file's copy of it for callers on a processor that cannot run it.
#include "cpu/gradient_distance.h"
#include "cpu/group_sum.h"
#include "cpu/group_unfairness.h"
#include "cpu/linear_steps.h"
#include "cpu/node_unfairness.h"
#include "cpu/norm_head.h"
#include "cpu/pair_mlp.h"
#include "cpu/pair_unfairness.h"
#include "cpu/product.h"
#include "cpu/similarity_attention.h"

namespace fastfair::FF_ISA {

template <class T>
constexpr Kernels<T> kKernels = {
    node_unfairness<T>,
    node_unfairness_backward<T>,
    pair_unfairness<T>,
    group_sum<T>,
    similarity_attention<T>,
    similarity_attention_backward<T>,
    product<T>,
    gradient_distance<T>,
    gradient_distance_backward<T>,
    pair_unfairness_backward<T>,
    group_unfairness<T>,
    group_unfairness_backward<T>,
    norm_head<T>,
    norm_head_backward<T>,
    pair_mlp<T>,
    linear_steps<T>,
};

extern const Backend backend = {kKernels<float>, kKernels<double>};

}  // namespace fastfair::FF_ISA
