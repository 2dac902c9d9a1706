#include "cpu/similarity.h"

#include <algorithm>
#include <cstring>

#include "cpu/threads.h"

namespace fastfair {
namespace {

constexpr int64_t kRowsPerTask = 128;

// body(position in overlap.rows, worker)
template <class Body>
void for_each_row(const Overlap& overlap, const Body& body) {
  const auto task = [&](int64_t index, int64_t worker) {
    const int64_t end = std::min(overlap.row_count, (index + 1) * kRowsPerTask);
    for (int64_t position = index * kRowsPerTask; position < end; ++position) body(position, worker);
  };
  parallel_tasks((overlap.row_count + kRowsPerTask - 1) / kRowsPerTask, task, overlap.workers);
}

int64_t length(const Csr<double>& matrix, int64_t row) {
  return matrix.offsets[row + 1] - matrix.offsets[row];
}

// body(column, weight)
template <class Body>
void for_each_entry(const Csr<double>& matrix, int64_t row, const Body& body) {
  const int32_t* columns = matrix.columns;
  const double* weights = matrix.weights;
  for (int64_t e = matrix.offsets[row], end = matrix.offsets[row + 1]; e < end; ++e)
    body(columns[e], weights[e]);
}

// A set of nodes that gives its members in ascending order without a sort. A second level of bits marks
// the words in use, so a short row does not scan them all.
class NodeSet {
 public:
  NodeSet(uint64_t* bits, int64_t nodes)
      : words_(bits), used_(bits + words_for(nodes)), used_count_(words_for(words_for(nodes))) {}

  void add(uint32_t node) {
    words_[node >> 6] |= uint64_t(1) << (node & 63);
    used_[node >> 12] |= uint64_t(1) << ((node >> 6) & 63);
  }

  // Empties the set into `members`, and returns how many there were.
  int64_t drain(uint64_t* members) {
    int64_t count = 0;
    for (int64_t top = 0; top < used_count_; ++top) {
      for (uint64_t used = used_[top]; used; used &= used - 1) {
        const int64_t index = top * 64 + __builtin_ctzll(used);
        for (uint64_t word = words_[index]; word; word &= word - 1) {
          members[count++] = index * 64 + __builtin_ctzll(word);
        }
        words_[index] = 0;
      }
      used_[top] = 0;
    }
    return count;
  }

 private:
  uint64_t *words_, *used_;
  int64_t used_count_;
};

// Moves the node itself and the most similar others to the front, in ascending order. Ranking in
// float32 lets values that differ only by rounding tie, and ties go to the lower index.
template <class Value>
void keep_largest(uint64_t* members, int64_t count, int64_t keep, uint64_t own, const Value& value) {
  for (int64_t m = 0; m < count; ++m) {
    const float rounded = members[m] == own ? 2.0f : float(value(members[m]));
    uint32_t rank;
    std::memcpy(&rank, &rounded, sizeof rank);
    members[m] |= uint64_t(~rank) << 32;
  }
  std::nth_element(members, members + keep, members + count);
  for (int64_t m = 0; m < count; ++m) members[m] = uint32_t(members[m]);
  std::sort(members, members + keep);
}

template <bool Jaccard, class T>
void fill_row(const Overlap& overlap, const OverlapOutput<T>& out, int64_t position, int64_t worker) {
  const int64_t nodes = overlap.matrix.rows, i = overlap.rows[position];
  double* sums = out.sums + worker * nodes;
  uint64_t* members = out.ranking + worker * nodes;
  NodeSet similar(out.bits + worker * overlap_words(nodes), nodes);
  for_each_entry(overlap.matrix, i, [&](int32_t k, double own) {
    for_each_entry(overlap.transpose, k, [&](int32_t j, double other) {
      sums[j] += Jaccard ? std::min(own, other) : own * other;
      similar.add(j);
    });
  });
  const auto value = [&](uint64_t j) {
    return Jaccard ? sums[j] / (out.row_sums[i] + out.row_sums[j] - sums[j]) : sums[j];
  };
  const int64_t count = similar.drain(members), begin = out.offsets[position];
  const int64_t keep = std::min(count, out.offsets[position + 1] - begin);
  if (keep < count) keep_largest(members, count, keep, i, value);
  for (int64_t m = 0; m < keep; ++m) {
    out.columns[begin + m] = int32_t(members[m]);
    out.weights[begin + m] = T(value(members[m]));
    sums[members[m]] = 0;
  }
  for (int64_t m = keep; m < count; ++m) sums[members[m]] = 0;
}

}  // namespace

void find_hubs(const Overlap& overlap, int64_t* hubs) {
  for_each_row(overlap, [&](int64_t position, int64_t) {
    const int64_t i = overlap.rows[position];
    int64_t longest = -1;
    for_each_entry(overlap.matrix, i, [&](int32_t k, double) {
      const int64_t size = length(overlap.transpose, k);
      if (size > longest) longest = size, hubs[i] = k;
    });
  });
}

// A hub's members are marked once for all the rows that share it, and counted by its length. So a star
// takes linear time, though its S is dense.
void count_overlaps(const Overlap& overlap, const int64_t* hubs, int32_t* marks, int64_t* counts) {
  for_each_row(overlap, [&](int64_t position, int64_t worker) {
    const int64_t nodes = overlap.matrix.rows, i = overlap.rows[position], hub = hubs[i];
    int32_t *in_hub = marks + worker * 2 * nodes, *seen = in_hub + 1;
    const int32_t hub_mark = int32_t(hub + 1), row_mark = int32_t(i + 1);
    if (position % kRowsPerTask == 0 || hubs[overlap.rows[position - 1]] != hub) {
      for_each_entry(overlap.transpose, hub, [&](int64_t j, double) { in_hub[2 * j] = hub_mark; });
    }
    int64_t count = length(overlap.transpose, hub);
    for_each_entry(overlap.matrix, i, [&](int32_t k, double) {
      if (k == hub) return;
      for_each_entry(overlap.transpose, k, [&](int64_t j, double) {
        count += (in_hub[2 * j] != hub_mark) & (seen[2 * j] != row_mark);
        seen[2 * j] = row_mark;
      });
    });
    counts[i] = count;
  });
}

template <class T>
void fill_overlaps(const Overlap& overlap, const OverlapOutput<T>& output) {
  const auto fill = output.row_sums ? fill_row<true, T> : fill_row<false, T>;
  for_each_row(overlap, [&](int64_t position, int64_t worker) { fill(overlap, output, position, worker); });
}

template void fill_overlaps(const Overlap&, const OverlapOutput<float>&);
template void fill_overlaps(const Overlap&, const OverlapOutput<double>&);

}  // namespace fastfair
