// Chooses the kernels of a tensor's device and dtype.
#pragma once

#include "bindings/tensor.h"
#include "cpu/instruction_sets.h"
#include "cuda/backend.h"

namespace fastfair::bindings {

struct Module {
  pybind11::module_ python;

  template <class Function>
  void kernel(const char* name, Function function) {
    python.def(name, function, pybind11::call_guard<pybind11::gil_scoped_release>());
  }
};

// Each op's binding.h has one. The build includes them all.
struct Registration {
  static inline std::vector<void (*)(Module&)> all;
  explicit Registration(void (*define)(Module&)) { all.push_back(define); }
};

inline const Backend& backend_for(const Tensor& tensor) {
  if (tensor.is_cpu()) return cpu_backend();
#ifdef FF_WITH_CUDA
  if (tensor.device.device_type == kDLCUDA) return cuda::backend;
#endif
  throw std::invalid_argument("this build of fastfair has no kernels for the tensor's device");
}

// Calls body(a zero of the lead's dtype, its kernels, views, queue).
template <class Body>
void dispatch(const Tensor& lead, uintptr_t stream, const Body& body) {
  const Backend& backend = backend_for(lead);
  const Queue queue{lead.device.device_id, reinterpret_cast<void*>(stream)};
  if (lead.dtype.bits == 64) return body(0.0, backend.float64, Views(lead), queue);
  body(0.0f, backend.float32, Views(lead), queue);
}

// The same, for the kernels that only the CPU has.
template <class Body>
void dispatch_cpu(const Tensor& lead, const Body& body) {
  if (!lead.is_cpu()) throw std::invalid_argument("this kernel takes CPU tensors");
  if (lead.dtype.bits == 64) return body(0.0, cpu_backend().float64, Views(lead));
  body(0.0f, cpu_backend().float32, Views(lead));
}

inline int64_t padded_width(const Tensor& tensor, int dimension) {
  const int64_t width = tensor.size(dimension);
  if (width == 2 && tensor.is_cpu()) return width;
  if (width == 1 || width == 4 || (width > 0 && width % 8 == 0)) return width;
  throw std::invalid_argument("the width must be 1, 4, a multiple of 8, or on a CPU 2");
}

}  // namespace fastfair::bindings
