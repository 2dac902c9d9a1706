// The module. Its functions turn tensors into views, and hand those to the kernels of their device and dtype.
#include "bindings/attention.h"
#include "bindings/condensation.h"
#include "bindings/groups.h"
#include "bindings/similarity.h"
#include "bindings/unfairness.h"
#include "cpu/threads.h"

namespace py = pybind11;

namespace fastfair::bindings {

PYBIND11_MODULE(_C, module) {
  module.def("borrow_threads", borrow_threads);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", instruction_set);
  module.def("set_instruction_set", set_instruction_set);
  module.def("prefer_huge_pages", [](uintptr_t, Tensor tensor) { tensor.prefer_huge_pages(); });
#ifdef FF_WITH_CUDA
  module.def("cuda_fault", cuda::fault);
#endif

  const auto kernel = [&](const char* name, auto function) {
    module.def(name, function, py::call_guard<py::gil_scoped_release>());
  };
  kernel("node_unfairness", node_unfairness);
  kernel("node_unfairness_backward", node_unfairness_backward);
  kernel("pair_unfairness", pair_unfairness<false>);
  kernel("pair_unfairness_backward", pair_unfairness<true>);
  kernel("group_sum", group_sum);
  kernel("similarity_attention", similarity_attention);
  kernel("similarity_attention_backward", similarity_attention_backward);
  kernel("product", product);
  kernel("group_unfairness", group_unfairness);
  kernel("group_unfairness_backward", group_unfairness_backward);
  kernel("summed_unfairness", summed_unfairness);
  kernel("summed_unfairness_backward", summed_unfairness_backward);
  kernel("norm_head", norm_head);
  kernel("norm_head_backward", norm_head_backward);
  kernel("gradient_distance", gradient_distance<false>);
  kernel("gradient_distance_backward", gradient_distance<true>);
  kernel("pair_mlp", pair_mlp);
  kernel("linear_steps", linear_steps);
  kernel("unit_rows", unit_rows);
  kernel("find_hubs", hubs);
  kernel("count_similar", count_similar);
  kernel("fill_similar", fill_similar);
  kernel("transpose", transpose);
  kernel("symmetrize", symmetrize_edges);
  kernel("fairness_loss", fairness_loss);
}

}  // namespace fastfair::bindings
