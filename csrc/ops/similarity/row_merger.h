// Adds up sorted sparse rows into one sorted row.
//
// Comparing columns mispredicts branches, and an accumulator for each node leaves the cache on a large graph.
// So a column's place is found by counting bits in a two-level set, which takes memory only where it is used.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace fastfair {

// Zeros, whose pages cost nothing until they are touched.
template <class T>
class Zeros {
 public:
  explicit Zeros(int64_t count) : items_(static_cast<T*>(std::calloc(count + 1, sizeof(T))), std::free) {
    if (!items_) throw std::bad_alloc();
  }
  operator T*() const { return items_.get(); }

 private:
  std::unique_ptr<T, void (*)(void*)> items_;
};

// A bit for each of 64 flags, which are 0 or 0xff. Clears them.
inline uint64_t take_flags(uint8_t* flags) {
  uint64_t bits = 0;
#ifdef __SSE2__
  for (int i = 0; i < 4; ++i)
    bits |= uint64_t(_mm_movemask_epi8(_mm_loadu_si128(reinterpret_cast<__m128i*>(flags) + i))) << 16 * i;
#else
  for (int i = 0; i < 8; ++i) {
    uint64_t eight;
    std::memcpy(&eight, flags + 8 * i, 8);
    bits |= ((eight & 0x8040201008040201) * 0x0101010101010101 >> 56) << 8 * i;
  }
#endif
  std::memset(flags, 0, 64);
  return bits;
}

class alignas(64) RowMerger {
 public:
  explicit RowMerger(int64_t nodes)
      : nodes_(nodes),
        flags_(nodes + 64),
        coarse_(nodes / 4096 + 1),
        fine_(nodes / 64 + 1),
        term_columns_(nodes / kCrowding),
        slots_(nodes / kCrowding),
        keys_(nodes / kScarcity),
        columns_(nodes),
        terms_(nodes / kCrowding),
        sums_(nodes) {}

  int32_t* columns() const { return columns_; }
  // The caller zeroes those that it has read.
  double* sums() const { return sums_; }

  // Merges the rows that rows(add) gives to add(columns, weights, length, term), where term(weight) is what
  // an entry adds to its column. They hold `terms` entries in all. Returns the number of columns.
  template <class Rows>
  int64_t merge(int64_t terms, const Rows& rows) {
    if (terms * kCrowding > nodes_) return merge_by_node(rows);
    const int64_t total = list_terms(rows);
    return terms * kScarcity > nodes_ ? merge_by_rank(total) : merge_by_sorting(total);
  }

 private:
  // With a term for every kCrowding nodes, a scan of all the nodes pays. With fewer than one for every
  // kScarcity, even a scan of the set does not.
  static constexpr int64_t kCrowding = 8, kScarcity = 1 << 15;

  struct Word {
    uint64_t bits;
    uint32_t before;  // the bits set in earlier words

    uint32_t rank(uint32_t bit) const {
      return before + __builtin_popcountll(bits & ((uint64_t(1) << (bit & 63)) - 1));
    }
  };

  template <class Rows>
  int64_t merge_by_node(const Rows& rows) {
    uint8_t* flags = flags_;
    int32_t* columns = columns_;
    double* sums = sums_;
    rows([&](const int32_t* from, const double* weights, int64_t length, auto term) {
      for (int64_t e = 0; e < length; ++e) {
        const int32_t j = from[e];
        sums[j] += term(weights[e]), flags[j] = 0xff;
      }
    });
    int64_t count = 0;
    for (int64_t first = 0, nodes = nodes_; first < nodes; first += 64) {
      for (uint64_t bits = take_flags(flags + first); bits; bits &= bits - 1)
        columns[count++] = int32_t(first + __builtin_ctzll(bits));
    }
    for (int64_t m = 0; m < count; ++m) {
      const double sum = sums[columns[m]];
      sums[columns[m]] = 0, sums[m] = sum;
    }
    return count;
  }

  template <class Rows>
  int64_t list_terms(const Rows& rows) {
    uint32_t* term_columns = term_columns_;
    double* terms = terms_;
    int64_t total = 0;
    rows([&](const int32_t* from, const double* weights, int64_t length, auto term) {
      for (int64_t e = 0; e < length; ++e)
        term_columns[total + e] = from[e], terms[total + e] = term(weights[e]);
      total += length;
    });
    return total;
  }

  int64_t merge_by_sorting(int64_t total) {
    uint64_t* keys = keys_;
    for (int64_t t = 0; t < total; ++t) keys[t] = uint64_t(term_columns_[t]) << 32 | t;
    std::sort(keys, keys + total);
    int64_t count = 0;
    for (int64_t t = 0; t < total; ++t) {
      count += t == 0 || keys[t] >> 32 != keys[t - 1] >> 32;
      columns_[count - 1] = int32_t(keys[t] >> 32), sums_[count - 1] += terms_[int64_t(uint32_t(keys[t]))];
    }
    return count;
  }

  int64_t merge_by_rank(int64_t total) {
    uint8_t* flags = flags_;
    Word *coarse = coarse_, *fine = fine_;
    uint32_t *term_columns = term_columns_, *slots = slots_;
    int32_t* columns = columns_;
    double *terms = terms_, *sums = sums_;
    for (int64_t t = 0; t < total; ++t) flags[term_columns[t] >> 6] = 0xff;
    uint32_t used = 0, count = 0;
    for (int64_t c = 0, last = nodes_ / 4096; c <= last; ++c) {
      coarse[c] = {take_flags(flags + 64 * c), used};
      used += __builtin_popcountll(coarse[c].bits);
    }
    for (int64_t t = 0; t < total; ++t) {
      const uint32_t j = term_columns[t], slot = coarse[j >> 12].rank(j >> 6);
      fine[slot].bits |= uint64_t(1) << (j & 63), slots[t] = slot;
    }
    for (uint32_t slot = 0; slot < used; ++slot) {
      fine[slot].before = count;
      count += __builtin_popcountll(fine[slot].bits);
    }
    for (int64_t t = 0; t < total; ++t) {
      const uint32_t j = term_columns[t], place = fine[slots[t]].rank(j);
      columns[place] = int32_t(j), sums[place] += terms[t];
    }
    std::fill_n(fine, used, Word{});
    return count;
  }

  int64_t nodes_;
  Zeros<uint8_t> flags_;
  Zeros<Word> coarse_, fine_;
  Zeros<uint32_t> term_columns_, slots_;
  Zeros<uint64_t> keys_;
  Zeros<int32_t> columns_;
  Zeros<double> terms_, sums_;
};

}  // namespace fastfair
