// The threads that share a sparse row: 8 for a short row, a warp for a longer one, a block for a hub.
// Their sums are merged in a fixed order, with no atomics, so results repeat to the bit.
#pragma once

#include "cuda/tile.cuh"

namespace fastfair::cuda {

// Combines the values of threads that are a multiple of `Lanes` apart in a group, and gives each the result.
template <int Lanes, class T, int N, class Combine>
FF_DEVICE Values<T, N> reduce(Values<T, N> x, int group_size, const Combine& combine) {
  const int lane = threadIdx.x % kWarp;
  const unsigned mask = group_size >= kWarp ? kWholeWarp : ((1u << group_size) - 1) << (lane & -group_size);
#pragma unroll
  for (int offset = Lanes; offset < kWarp; offset *= 2) {
    if (offset >= group_size) break;
    x = Values<T, N>::build([&](int i) { return combine(x.at[i], __shfl_xor_sync(mask, x.at[i], offset)); });
  }
  if (group_size <= kWarp) return x;

  __shared__ Values<T, N> of_warp[kBlock / kWarp][Lanes];
  if (lane < Lanes) of_warp[threadIdx.x / kWarp][lane] = x;
  __syncthreads();  // every warp has written
  x = of_warp[0][lane % Lanes];
#pragma unroll 1
  for (int warp = 1; warp < kBlock / kWarp; ++warp) {
    const Values<T, N> other = of_warp[warp][lane % Lanes];
    x = Values<T, N>::build([&](int i) { return combine(x.at[i], other.at[i]); });
  }
  __syncthreads();  // every warp has read, so the next call may write
  return x;
}

template <int Lanes, class T, int N>
FF_DEVICE Values<T, N> reduce_sum(const Values<T, N>& x, int group_size) {
  return reduce<Lanes>(x, group_size, [](T a, T b) { return a + b; });
}

template <class T>
FF_DEVICE T block_sum(T x) {
  return reduce_sum<1>(Values<T, 1>{{x}}, kBlock).at[0];
}

// One thread's share of the next few entries. Those past the row's end repeat the first, with weight 0.
template <class T, class Item, int N>
struct Entries {
  int32_t column[N];
  T weight[N];
  bool present[N];
  Item item[N];
};

template <class TileType>
struct ThreadGroup {
  using T = typename TileType::T;
  static constexpr int kLanes = TileType::kLanes, kInFlight = TileType::kInFlight;

  int size, rank;
  int64_t row, begin = 0, end = 0;

  FF_DEVICE explicit ThreadGroup(const Csr<T>& matrix) {
    const int32_t* plan = matrix.schedule + int64_t(blockIdx.x) * kScheduleWidth;
    size = plan[0];
    rank = threadIdx.x & (size - 1);
    row = plan[1 + threadIdx.x / size];
    if (row >= 0) begin = matrix.offsets[row], end = matrix.offsets[row + 1];
  }

  FF_DEVICE bool idle() const { return row < 0; }
  // The lanes that write the row's vectors, and the one that writes its scalars.
  FF_DEVICE bool writes_vectors() const { return rank < kLanes; }
  FF_DEVICE bool writes_scalars() const { return rank == 0; }

  // Calls use(entries), with entries.item[n] = fetch(entries.column[n]).
  template <class Fetch, class Use>
  FF_DEVICE void for_each_batch(const Csr<T>& matrix, const Fetch& fetch, const Use& use) const {
    const int step = size / kLanes;
    const int32_t* columns = matrix.columns + begin;
    const T* weights = matrix.weights + begin;
    const uint32_t count = uint32_t(end - begin);
    for (uint32_t at = rank / kLanes; at < count; at += kInFlight * step) {
      Entries<T, decltype(fetch(0)), kInFlight> entries;
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        entries.present[n] = at + n * step < count;
        // S is read once, so it is streamed past the caches that hold what is gathered.
        entries.column[n] = __ldcs(columns + (entries.present[n] ? at + n * step : at));
        entries.weight[n] = entries.present[n] ? __ldcs(weights + at + n * step) : T(0);
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) entries.item[n] = fetch(entries.column[n]);
      use(entries);
    }
  }

  // Calls use(weight, item) for each of this thread's entries.
  template <class Fetch, class Use>
  FF_DEVICE void for_each(const Csr<T>& matrix, const Fetch& fetch, const Use& use) const {
    for_each_batch(matrix, fetch, [&](const auto& entries) {
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) use(entries.weight[n], entries.item[n]);
    });
  }

  // Over the row's entries, for each lane of the tile.
  template <int N>
  FF_DEVICE Values<T, N> sum(const Values<T, N>& x) const {
    return reduce_sum<kLanes>(x, size);
  }
  FF_DEVICE T sum(T x) const { return sum(Values<T, 1>{{x}}).at[0]; }
  FF_DEVICE T largest(T x) const {
    return reduce<kLanes>(Values<T, 1>{{x}}, size, [](T a, T b) { return b > a ? b : a; }).at[0];
  }
  // Over the row's entries and the tile's columns.
  FF_DEVICE T sum_all(T x) const { return TileType::sum_lanes(sum(x)); }
};

}  // namespace fastfair::cuda
