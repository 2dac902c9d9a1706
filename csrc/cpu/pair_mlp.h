// The steps of the adjacency MLP between its matrix products, each one pass over the n^2 pairs.
// The products are left to torch's BLAS. Sums are kept for each i, to be added up in a fixed order.
#pragma once

#include "common/backend.h"
#include "cpu/walk.h"

namespace fastfair::FF_ISA {

template <class T>
struct PairSteps {
  static constexpr int kStep = 8;
  using Value = Pack<T, kStep>;
  PairMlp<T> p;

  static FF_INLINE void add(T* to, const Value& x) { (Value::load(to) + x).store(to); }

  FF_INLINE Value vector(int index, int64_t c) const { return Value::load(p.vectors + index * p.width + c); }
  FF_INLINE T* pair(int64_t i, int64_t j) const { return p.pairs + (i * p.nodes + j) * p.width; }
  FF_INLINE T* sums(int64_t i, int index) const { return p.out + (2 * i + index) * p.width; }

  FF_INLINE Value joined(int64_t i, int64_t j, int64_t c) const {
    return Value::load(p.input + i * p.width + c) + Value::load(p.input + (p.nodes + j) * p.width + c);
  }

  template <class Body>
  FF_INLINE void for_each_column(const Body& body) const {
    for (int64_t c = 0; c < p.width; c += kStep) body(c);
  }

  FF_INLINE void run(int64_t i) const {
    switch (p.step) {
      case PairStep::kJoin:
        for (int64_t j = 0; j < p.nodes; ++j) {
          for_each_column([&](int64_t c) FF_LAMBDA { joined(i, j, c).relu().store(pair(i, j) + c); });
        }
        return;
      case PairStep::kMoments:
        for (int64_t j = 0; j < p.nodes; ++j) {
          for_each_column([&](int64_t c) FF_LAMBDA {
            const Value y = Value::load(pair(i, j) + c) - Value::load(pair(0, 0) + c);
            add(sums(i, 0) + c, y), add(sums(i, 1) + c, y * y);
          });
        }
        return;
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
          const Value grad = p.input[i * p.nodes + j] - Value{};
          for_each_column([&](int64_t c) FF_LAMBDA {
            const Value y = Value::load(pair(i, j) + c),
                        passed = (y * vector(0, c) + vector(1, c)).passes(grad);
            add(sums(i, 0) + c, passed), add(sums(i, 1) + c, passed * (y - vector(2, c)));
          });
        }
        return;
      case PairStep::kScoreBackward:
        for (int64_t j = 0; j < p.nodes; ++j) {
          const T grad = p.input[i * p.nodes + j];
          for_each_column([&](int64_t c) FF_LAMBDA {
            const Value y = Value::load(pair(i, j) + c);
            const Value passed = (y * vector(0, c) + vector(1, c)).passes(grad * vector(2, c));
            (passed - vector(3, c) - y * vector(4, c)).store(pair(i, j) + c);
          });
        }
        return;
      case PairStep::kJoinBackward:
        for (int64_t j = 0; j < p.nodes; ++j) {
          for_each_column([&](int64_t c) FF_LAMBDA {
            add(sums(i, 0) + c, joined(i, j, c).passes(Value::load(pair(i, j) + c)));
            add(sums(i, 1) + c, joined(j, i, c).passes(Value::load(pair(j, i) + c)));
          });
        }
    }
  }
};

template <class T>
void pair_mlp(const PairMlp<T>& p) {
  parallel_range(p.nodes, 4 * p.nodes * p.width, [&](int64_t begin, int64_t end) {
    const PairSteps<T> steps{p};
    for (int64_t i = begin; i < end; ++i) steps.run(i);
  });
}

}  // namespace fastfair::FF_ISA
