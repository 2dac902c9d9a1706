// The adjacency MLP over the n^2 pairs. A few pairs at a time go through a whole layer while they are in the
// cache. Sums are kept for each i, or each part, to be added up in a fixed order.
#pragma once

#include "common/backend.h"
#include "cpu/traversal.h"

namespace fastfair::FF_ISA {

template <class T>
struct PairSteps {
  static constexpr int kStep = 16, kRows = 6;
  // With kRows, as many sums as leave registers for the operands.
  static constexpr int kColumns = (FF_VECTOR_BYTES == 64 ? 4 : 2) * kRegisterLanes<T>;
  using Value = Pack<T, kStep>;
  PairMlp<T> p;

  template <class V>
  static FF_INLINE void add(T* to, const V& x) {
    (V::load(to) + x).store(to);
  }

  FF_INLINE Value vector(int index, int64_t c) const { return Value::load(p.vectors + index * p.width + c); }
  FF_INLINE T* pair(int64_t i, int64_t j) const { return p.pairs + (i * p.nodes + j) * p.width; }
  FF_INLINE T* sums(int64_t i, int index) const { return p.out + (2 * i + index) * p.width; }

  template <class V = Value>
  FF_INLINE V joined(int64_t i, int64_t j, int64_t c) const {
    return V::load(p.sides + i * p.width + c) + V::load(p.sides + (p.nodes + j) * p.width + c);
  }

  template <class Body>
  FF_INLINE void for_each_column(const Body& body) const {
    for (int64_t c = 0; c < p.width; c += kStep) body(c);
  }

  template <int Columns, class Finish>
  FF_INLINE void multiply_from(int64_t c, const T (&rows)[kRows][kMostPairWidth],
                               const Finish& finish) const {
    for (; c + Columns <= p.width; c += Columns) {
      Pack<T, Columns> totals[kRows] = {};
      const T* weight = p.weight + c;
      for (int64_t k = 0; k < p.width; ++k, weight += p.width) {
        const auto line = Pack<T, Columns>::load(weight);
        FF_UNROLL for (int r = 0; r < kRows; ++r) totals[r] += rows[r][k] * line;
      }
      FF_UNROLL for (int r = 0; r < kRows; ++r) finish(r, c, totals[r]);
    }
    if constexpr (Columns > kStep) multiply_from<kStep>(c, rows, finish);
  }

  // For each j, multiplies the row that input(j, c) gives by the weight, and calls finish(j, c, product).
  template <class Input, class Finish>
  FF_INLINE void multiply(const Input& input, const Finish& finish) const {
    alignas(64) T rows[kRows][kMostPairWidth];
    for (int64_t first = 0; first < p.nodes; first += kRows) {
      for (int r = 0; r < kRows; ++r) {
        for_each_column([&](int64_t c) FF_LAMBDA {
          (first + r < p.nodes ? input(first + r, c) : Value{}).store(rows[r] + c);
        });
      }
      multiply_from<kColumns>(0, rows, [&](int r, int64_t c, const auto& product) FF_LAMBDA {
        if (first + r < p.nodes) finish(first + r, c, product);
      });
    }
  }

  FF_INLINE void run(int64_t i, int64_t part) const {
    switch (p.step) {
      case PairStep::kJoin:
        for (int64_t j = 0; j < p.nodes; ++j) {
          for_each_column([&](int64_t c) FF_LAMBDA { joined(i, j, c).relu().store(pair(i, j) + c); });
        }
        return;
      case PairStep::kHidden:
        return multiply([&](int64_t j, int64_t c) FF_LAMBDA { return joined(i, j, c).relu(); },
                        [&](int64_t j, int64_t c, auto y) FF_LAMBDA {
                          y.store(pair(i, j) + c);
                          y = y - y.load(p.vectors + c);
                          add(sums(i, 0) + c, y), add(sums(i, 1) + c, y * y);
                        });
      case PairStep::kScore:
        for (int64_t j = 0; j < p.nodes; ++j) {
          Value score{};
          for_each_column([&](int64_t c) FF_LAMBDA {
            const Value active = Value::load(pair(i, j) + c) * vector(0, c) + vector(1, c);
            score += active.relu() * vector(2, c);
          });
          p.out[i * p.nodes + j] = score.sum();
        }
        return;
      case PairStep::kScoreMoments:
        for (int64_t j = 0; j < p.nodes; ++j) {
          const Value grad = p.grad[i * p.nodes + j] - Value{};
          for_each_column([&](int64_t c) FF_LAMBDA {
            const Value y = Value::load(pair(i, j) + c),
                        passed = (y * vector(0, c) + vector(1, c)).passes(grad);
            add(sums(i, 0) + c, passed), add(sums(i, 1) + c, passed * (y - vector(2, c)));
          });
        }
        return;
      case PairStep::kBackward:
        return multiply(
            [&](int64_t j, int64_t c) FF_LAMBDA {
              const Value y = Value::load(pair(i, j) + c);
              const Value passed =
                  (y * vector(0, c) + vector(1, c)).passes(p.grad[i * p.nodes + j] * vector(2, c));
              const Value by_y = passed - vector(3, c) - y * vector(4, c);
              by_y.store(pair(i, j) + c);
              return by_y;
            },
            [&](int64_t j, int64_t c, auto by_joined) FF_LAMBDA {
              by_joined = joined<decltype(by_joined)>(i, j, c).passes(by_joined);
              add(p.out + i * p.width + c, by_joined);
              add(p.out + ((1 + part) * p.nodes + j) * p.width + c, by_joined);
            });
    }
  }
};

template <class T>
void pair_mlp(const PairMlp<T>& p) {
  const auto part_task = [&](int64_t part, int64_t) {
    const PairSteps<T> steps{p};
    for (int64_t i = part * p.nodes / kPairParts; i < (part + 1) * p.nodes / kPairParts; ++i)
      steps.run(i, part);
  };
  parallel_tasks(kPairParts, part_task, task_count(p.nodes, 4 * p.nodes * p.width));
}

}  // namespace fastfair::FF_ISA
