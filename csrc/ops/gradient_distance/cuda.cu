// A warp for each row of each class of each layer, all in one grid.
#include "cuda/thread_group.cuh"

namespace fastfair::cuda {
namespace {

// Calls body(layer, row, the element's place in its layer) for this lane's elements. Returns the layer,
// or null for a warp with no row.
template <class T, class Body>
FF_DEVICE const GradientLayer<T>* for_each_element(const GradientDistance<T>& p, const Body& body) {
  const int64_t row = thread_number() / kWarp;
  if (row >= p.rows) return nullptr;
  const GradientLayer<T>& layer = p.layers[p.layer_of(row)];
  const int64_t start = (row - layer.first_row) * layer.width;
#pragma unroll 4
  for (int64_t at = threadIdx.x % kWarp; at < layer.width; at += kWarp) body(layer, row, start + at);
  return &layer;
}

template <class T>
__global__ __launch_bounds__(kBlock) void row_terms(const __grid_constant__ GradientDistance<T> p) {
  Values<T, 4> sums = {};
  const auto* layer = for_each_element(p, [&](const GradientLayer<T>& of, int64_t, int64_t at) {
    const T u = of.own[at], v = of.other[at];
    sums += Values<T, 4>{{p.cosine ? u * v : (u - v) * (u - v), u * u, v * v, 0}};
  });
  if (!layer) return;
  sums = reduce_sum<1>(sums, kWarp);
  if (threadIdx.x % kWarp == 0)
    p.store_terms(thread_number() / kWarp, p.weight_of(*layer, thread_number() / kWarp), sums.at[0],
                  sqrt(sums.at[1]), sqrt(sums.at[2]));
}

template <class T>
__global__ __launch_bounds__(kBlock) void sum_terms(const __grid_constant__ GradientDistance<T> p) {
  double total = 0;
  for (int64_t row = threadIdx.x; row < p.rows; row += kBlock) total += p.terms[4 * row];
  total = block_sum(total);
  if (threadIdx.x == 0) *p.total = T(total);
}

template <class T>
__global__ __launch_bounds__(kBlock) void row_gradients(const __grid_constant__ GradientDistance<T> p) {
  for_each_element(p, [&](const GradientLayer<T>& layer, int64_t row, int64_t at) {
    const T u = layer.own[at], v = layer.other[at], cross = p.cross_factor(row);
    layer.grad_own[at] = *p.total * (p.cosine ? p.own_factor(row) * u + cross * v : cross * (v - u));
  });
}

}  // namespace

template <class T>
void gradient_distance(const GradientDistance<T>& p, Queue queue) {
  launch(row_terms<T>, blocks_for(p.rows * kWarp), queue, p);
  launch(sum_terms<T>, 1, queue, p);
}

template <class T>
void gradient_distance_backward(const GradientDistance<T>& p, Queue queue) {
  launch(row_gradients<T>, blocks_for(p.rows * kWarp), queue, p);
}

FF_INSTANTIATE(gradient_distance, GradientDistance)
FF_INSTANTIATE(gradient_distance_backward, GradientDistance)

}  // namespace fastfair::cuda
