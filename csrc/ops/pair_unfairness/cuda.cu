#include "cuda/tile.cuh"

namespace fastfair::cuda {
namespace {

template <class Tile, class T>
__global__ __launch_bounds__(kBlock) void pair_kernel(PairUnfairness<T> p) {
  const int64_t e = thread_number() / Tile::kLanes;
  if (e >= p.pairs) return;
  Tile tile(p.width);
  const T *first = p.z + p.first[e] * tile.width, *second = p.z + p.second[e] * tile.width;
  T total = 0;
  do {
    const auto difference = tile.load(first) - tile.load(second);
    total += difference.dot(difference);
  } while (tile.next());
  total = Tile::sum_lanes(total);
  if (threadIdx.x % Tile::kLanes == 0) p.out[e] = p.weight[e] * total;
}

}  // namespace

template <class T>
void pair_unfairness(const PairUnfairness<T>& p, Queue queue) {
  with_tile<T>(p.width, [&](auto tag) {
    using Tile = typename decltype(tag)::type;
    launch(pair_kernel<Tile, T>, blocks_for(p.pairs * Tile::kLanes), queue, p);
  });
}

FF_INSTANTIATE(pair_unfairness, PairUnfairness)

}  // namespace fastfair::cuda
