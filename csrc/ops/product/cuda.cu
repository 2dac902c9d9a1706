#include "cuda/thread_group.cuh"

namespace fastfair::cuda {
namespace {

template <class Tile, class T>
__global__ __launch_bounds__(kBlock) void product_kernel(Product<T> p) {
  const ThreadGroup<Tile> threads(p.matrix);
  if (threads.idle()) return;
  Tile tile(p.width);
  do {
    typename Tile::Value total = {};
    threads.for_each(
        p.matrix, [&](int64_t j) { return tile.load(p.x + j * tile.width); },
        [&](T weight, const auto& row) { total += row * weight; });
    total = threads.sum(total);
    if (threads.writes_vectors()) tile.store(p.out + threads.row * tile.width, total);
  } while (tile.next());
}

}  // namespace

template <class T>
void product(const Product<T>& p, Queue queue) {
  with_tile<T>(p.width, [&](auto tag) {
    launch(product_kernel<typename decltype(tag)::type, T>, p.matrix.blocks, queue, p);
  });
}

FF_INSTANTIATE(product, Product)

}  // namespace fastfair::cuda
