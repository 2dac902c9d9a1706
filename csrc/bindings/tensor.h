// Tensors arrive as DLPack capsules, so the module needs neither torch's headers nor its libraries.
#pragma once

#include <dlpack/dlpack.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <sys/mman.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "common/backend.h"

namespace fastfair {

// A "dltensor" capsule begins with one of these.
struct Tensor : DLTensor {
  bool is_cpu() const { return device.device_type == kDLCPU; }

  int64_t size(int dimension) const {
    if (dimension >= ndim) throw std::invalid_argument("a tensor has too few dimensions");
    return shape[dimension];
  }

  int64_t count() const {
    int64_t count = 1;
    for (int d = 0; d < ndim; ++d) count *= shape[d];
    return count;
  }

  bool contiguous() const {
    if (!strides || count() == 0) return true;
    int64_t expected = 1;
    for (int d = ndim - 1; d >= 0; expected *= shape[d--]) {
      if (shape[d] != 1 && strides[d] != expected) return false;
    }
    return true;
  }

  // An array this large is mapped afresh, and faulting it in by 4 kB pages takes longer than computing it.
  void prefer_huge_pages() const {
#ifdef MADV_HUGEPAGE
    constexpr uintptr_t kMask = (1 << 21) - 1, kLeastBytes = 1 << 25;
    const uintptr_t start = reinterpret_cast<uintptr_t>(data) + byte_offset, bytes = count() * dtype.bits / 8;
    const uintptr_t begin = (start + kMask) & ~kMask, end = (start + bytes) & ~kMask;
    if (is_cpu() && bytes >= kLeastBytes) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
  }
};

using OptionalTensor = std::optional<Tensor>;
using CsrTensors = std::array<Tensor, 4>;

// Turns the tensors of one call into pointers, checking all that can be checked without reading them.
class Views {
 public:
  explicit Views(const Tensor& lead) : lead_(lead) {}

  template <class T>
  T* get(const Tensor& tensor, int64_t count, const char* name) const {
    const auto require = [&](bool holds, const char* fault) {
      if (!holds) throw std::invalid_argument(std::string(name) + " " + fault);
    };
    const uint8_t code = std::is_floating_point_v<T> ? kDLFloat : kDLInt;
    require(tensor.dtype.code == code && tensor.dtype.bits == 8 * sizeof(T), "has the wrong dtype");
    require(tensor.device.device_type == lead_.device.device_type &&
                tensor.device.device_id == lead_.device.device_id,
            "is on another device");
    require(tensor.count() == count, "has the wrong size");
    require(tensor.contiguous(), "is not contiguous");
    tensor.prefer_huge_pages();
    return reinterpret_cast<T*>(static_cast<char*>(tensor.data) + tensor.byte_offset);
  }

  template <class T>
  T* get(const OptionalTensor& tensor, int64_t count, const char* name) const {
    return tensor ? get<T>(*tensor, count, name) : nullptr;
  }

  template <class T>
  Csr<T> csr(const CsrTensors& tensors, int64_t rows) const {
    const auto& [offsets, columns, weights, schedule] = tensors;
    const int64_t entries = columns.count(), blocks = schedule.size(0);
    return {get<int64_t>(offsets, rows + 1, "offsets"),
            get<int32_t>(columns, entries, "columns"),
            get<T>(weights, entries, "weights"),
            rows,
            entries,
            get<int32_t>(schedule, blocks * kScheduleWidth, "schedule"),
            blocks};
  }

 private:
  Tensor lead_;
};

inline int64_t row_count(const CsrTensors& tensors) {
  if (std::get<0>(tensors).count() == 0) throw std::invalid_argument("offsets is empty");
  return std::get<0>(tensors).count() - 1;
}

}  // namespace fastfair

template <>
struct pybind11::detail::type_caster<fastfair::Tensor> {
  PYBIND11_TYPE_CASTER(fastfair::Tensor, const_name("Tensor"));

  bool load(handle capsule, bool) {
    if (!PyCapsule_IsValid(capsule.ptr(), "dltensor")) return false;
    value = {*static_cast<DLTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))};
    return true;
  }
};
