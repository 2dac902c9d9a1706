// Launches never allocate or synchronise, so a CUDA graph can capture them.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "cuda/backend.h"

namespace fastfair::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr unsigned kWholeWarp = 0xffffffffu;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  ~OnDevice() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_;
};

template <class Problem>
void launch(void (*kernel)(Problem), int64_t blocks, Queue queue, const Problem& problem) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::invalid_argument("the input needs more blocks than CUDA can launch");
  const OnDevice guard(queue.device);
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(kBlock);
  config.stream = static_cast<cudaStream_t>(queue.stream);
  check(cudaLaunchKernelEx(&config, kernel, problem));
}

inline int64_t blocks_for(int64_t threads) { return (threads + kBlock - 1) / kBlock; }

__device__ __forceinline__ int64_t thread_number() { return int64_t(blockIdx.x) * kBlock + threadIdx.x; }

}  // namespace fastfair::cuda
