#include "cuda/thread_group.cuh"

namespace fastfair::cuda {
namespace {

// One column's `Summary`, or its part in one tile.
template <class Tile>
struct Moments {
  using T = typename Tile::T;
  typename Tile::Value pivot, first;
  T total, second;

  static FF_DEVICE Moments load(const Summary<T>& summary, const Tile& tile, int64_t k) {
    const T* vectors = summary.vectors_of(k, tile.width);
    if constexpr (Tile::kWidth == 1) {
      const auto record = Values<T, 4>::load(vectors);
      return {{{record.at[0]}}, {{record.at[1]}}, record.at[2], record.at[3]};
    } else {
      const auto scalars = Values<T, 2>::load(summary.scalars_of(k, tile.width));
      return {tile.load(vectors), tile.load(vectors + tile.width), scalars.at[0], scalars.at[1]};
    }
  }

  FF_DEVICE void store(const Summary<T>& summary, const ThreadGroup<Tile>& threads, const Tile& tile) const {
    T* vectors = summary.vectors_of(threads.row, tile.width);
    if (threads.writes_vectors()) tile.store(vectors, pivot), tile.store(vectors + tile.width, first);
    if (threads.writes_scalars())
      Values<T, 2>{{total, second}}.store(summary.scalars_of(threads.row, tile.width));
  }
};

template <class Value, class T>
struct Neighbour {
  Value z;
  T grad;
};

template <bool Backward, class Tile, class T>
FF_DEVICE Moments<Tile> moments(const ThreadGroup<Tile>& threads, const Tile& tile, const Csr<T>& matrix,
                                const typename Tile::Value& pivot, const T* z, const T* grad = nullptr) {
  using Value = typename Tile::Value;
  Value first = {};
  T total = 0, second = 0;
  threads.for_each(
      matrix,
      [&](int64_t j) { return Neighbour<Value, T>{tile.load(z + j * tile.width), Backward ? grad[j] : 1}; },
      [&](T weight, const Neighbour<Value, T>& other) {
        const Value difference = pivot - other.z, weighted = difference * (weight * other.grad);
        first += weighted;
        second += weighted.dot(difference);
        total += weight * other.grad;
      });
  return {pivot, threads.sum(first), threads.sum(total), Backward ? 0 : threads.sum_all(second)};
}

// `first` is the pull on the node, and `second` its unfairness within the tile.
template <bool Backward, class Tile, class T>
FF_DEVICE Moments<Tile> spread(const ThreadGroup<Tile>& threads, const Tile& tile, const Csr<T>& factor,
                               const typename Tile::Value& own, const Summary<T>& summary) {
  typename Tile::Value pull = {};
  T unfairness = 0;
  // Q covers all the columns, so one lane of one tile adds it.
  const T counts_within = tile.column == 0;
  threads.for_each(
      factor, [&](int64_t k) { return Moments<Tile>::load(summary, tile, k); },
      [&](T weight, const Moments<Tile>& column) {
        const auto difference = own - column.pivot, toward = difference * column.total + column.first;
        pull += toward * weight;
        unfairness += weight * (difference.dot(toward + column.first) + counts_within * column.second);
      });
  return {own, threads.sum(pull), 0, Backward ? 0 : threads.sum_all(unfairness)};
}

template <class Tile, class T>
__global__ __launch_bounds__(kBlock) void summarize_columns(NodeUnfairness<T> p) {
  const ThreadGroup<Tile> threads(p.transpose);
  if (threads.idle()) return;
  Tile tile(p.width);
  T second = 0;
  do {
    auto pivot = tile.load(p.z + p.transpose.columns[threads.begin] * tile.width);
    for (bool moved = false;; moved = true) {
      auto column = moments<false>(threads, tile, p.transpose, pivot, p.z);
      const T offset = Tile::sum_lanes(column.first.dot(column.first));
      // The whole group holds the same figures, so it decides alike.
      if (moved || !is_off_centre(offset, column.total, column.second)) {
        column.second = second += column.second;
        column.store(p.summary, threads, tile);
        break;
      }
      pivot = pivot - column.first * (1 / column.total);
    }
  } while (tile.next());
}

template <class Tile, bool Factored, class T>
__global__ __launch_bounds__(kBlock) void unfairness_of_rows(NodeUnfairness<T> p) {
  const ThreadGroup<Tile> threads(p.matrix);
  if (threads.idle()) return;
  Tile tile(p.width);
  T unfairness = 0;
  do {
    const auto own = tile.load(p.z + threads.row * tile.width);
    const auto sums = Factored ? spread<false>(threads, tile, p.matrix, own, p.summary)
                               : moments<false>(threads, tile, p.matrix, own, p.z);
    if (threads.writes_vectors()) tile.store(p.pull + threads.row * tile.width, sums.first);
    unfairness += sums.second;
  } while (tile.next());
  if (threads.writes_scalars()) p.unfairness[threads.row] = unfairness;
}

template <class Tile, class T>
__global__ __launch_bounds__(kBlock) void summarize_gradient(NodeUnfairnessBackward<T> b) {
  const NodeUnfairness<T>& p = b.forward;
  const ThreadGroup<Tile> threads(p.transpose);
  if (threads.idle()) return;
  Tile tile(p.width);
  do {
    const auto pivot = tile.load(p.summary.vectors_of(threads.row, tile.width));
    moments<true>(threads, tile, p.transpose, pivot, p.z, b.grad).store(b.summary, threads, tile);
  } while (tile.next());
}

template <class Tile, bool Factored, class T>
__global__ __launch_bounds__(kBlock) void gradient_of_rows(NodeUnfairnessBackward<T> b) {
  const NodeUnfairness<T>& p = b.forward;
  const ThreadGroup<Tile> threads(Factored ? p.matrix : p.transpose);
  if (threads.idle()) return;
  Tile tile(p.width);
  const int64_t at = threads.row * tile.width;
  do {
    const auto own = tile.load(p.z + at);
    const auto sums = Factored ? spread<true>(threads, tile, p.matrix, own, b.summary)
                               : moments<true>(threads, tile, p.transpose, own, p.z, b.grad);
    if (threads.writes_vectors())
      tile.store(b.grad_z + at, (tile.load(p.pull + at) * b.grad[threads.row] + sums.first) * 2);
  } while (tile.next());
}

}  // namespace

template <class T>
void node_unfairness(const NodeUnfairness<T>& p, Queue queue) {
  with_tile<T>(p.width, [&](auto tag) {
    using Tile = typename decltype(tag)::type;
    if (!p.factored) return launch(unfairness_of_rows<Tile, false, T>, p.matrix.blocks, queue, p);
    launch(summarize_columns<Tile, T>, p.transpose.blocks, queue, p);
    launch(unfairness_of_rows<Tile, true, T>, p.matrix.blocks, queue, p);
  });
}

template <class T>
void node_unfairness_backward(const NodeUnfairnessBackward<T>& b, Queue queue) {
  const NodeUnfairness<T>& p = b.forward;
  with_tile<T>(p.width, [&](auto tag) {
    using Tile = typename decltype(tag)::type;
    if (!p.factored) return launch(gradient_of_rows<Tile, false, T>, p.transpose.blocks, queue, b);
    launch(summarize_gradient<Tile, T>, p.transpose.blocks, queue, b);
    launch(gradient_of_rows<Tile, true, T>, p.matrix.blocks, queue, b);
  });
}

FF_INSTANTIATE(node_unfairness, NodeUnfairness)
FF_INSTANTIATE(node_unfairness_backward, NodeUnfairnessBackward)

}  // namespace fastfair::cuda
