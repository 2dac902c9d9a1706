// The module. Its functions turn tensors into views, and hand those to the kernels of their device and dtype.
#include "all_bindings.h"
#include "cpu/threads.h"

namespace py = pybind11;

namespace fastfair::bindings {

PYBIND11_MODULE(_C, module) {
  poll_with([] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  module.def("borrow_threads", borrow_threads);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", instruction_set);
  module.def("set_instruction_set", set_instruction_set);
  module.def("prefer_huge_pages", [](uintptr_t, Tensor tensor) { tensor.prefer_huge_pages(); });
#ifdef FF_WITH_CUDA
  module.def("cuda_fault", cuda::fault);
#elif defined(FF_NO_CUDA_BECAUSE)
  module.attr("no_cuda_because") = FF_NO_CUDA_BECAUSE;
#endif

  Module kernels{module};
  for (const auto define : Registration::all) define(kernels);
}

}  // namespace fastfair::bindings
