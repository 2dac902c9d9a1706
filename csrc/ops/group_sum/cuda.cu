#include "cuda/thread_group.cuh"

namespace fastfair::cuda {
namespace {

// A block for each part and slot.
template <class T>
__global__ __launch_bounds__(kBlock) void sum_parts(GroupSum<T> p) {
  const int64_t part = blockIdx.x / p.slots, slot = blockIdx.x % p.slots;
  double total = 0;
  for (int64_t i = part * kBlock + threadIdx.x; i < p.nodes; i += p.parts * kBlock) {
    if (p.slot_of(i) == slot) total += p.values[i];
  }
  total = block_sum(total);
  if (threadIdx.x == 0) p.partial[blockIdx.x] = total;
}

// A block for each slot.
template <class T>
__global__ __launch_bounds__(kBlock) void sum_slots(GroupSum<T> p) {
  double total = 0;
  for (int64_t part = threadIdx.x; part < p.parts; part += kBlock)
    total += p.partial[part * p.slots + blockIdx.x];
  total = block_sum(total);
  if (threadIdx.x == 0) p.sums[blockIdx.x] = T(total);
}

}  // namespace

template <class T>
void group_sum(const GroupSum<T>& p, Queue queue) {
  launch(sum_parts<T>, p.parts * p.slots, queue, p);
  launch(sum_slots<T>, p.slots, queue, p);
}

FF_INSTANTIATE(group_sum, GroupSum)

}  // namespace fastfair::cuda
