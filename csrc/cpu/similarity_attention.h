// Each chunk of a row is done in two stages. The first, vectorised across entries, fills two buffers:
// `share`, the unnormalised attention, and `sloped`, that times the logit's derivative by the scores.
// The second, vectorised across the width, sums the neighbours' rows with both.
#pragma once

#include "common/backend.h"
#include "common/dropout.h"
#include "cpu/sweeps.h"
#include "cpu/walk.h"

namespace fastfair::FF_ISA {

// One head's columns of the values, or of their gradient.
template <class T>
struct HeadColumns {
  const T* rows;
  int64_t stride, width;
  bool far;

  FF_INLINE HeadColumns(const Attention<T>& p, const T* all, int64_t head)
      : rows(all + head * p.width),
        stride(p.heads * p.width),
        width(p.width),
        far(is_far(p.matrix, p.matrix.rows * stride)) {}

  // Asks for the start of a batch's rows, so that they arrive while its shares are worked out.
  FF_INLINE void prefetch(const int32_t* columns) const {
    if (!far) return;
    FF_UNROLL for (int lane = 0; lane < kBatch<T>; ++lane) __builtin_prefetch(rows + columns[lane] * stride);
  }
};

template <class T>
struct Shares {
  alignas(64) T share[kChunk];
  alignas(64) T sloped[kChunk];

  FF_INLINE void store(int64_t position, Batch<T> new_share, Batch<T> new_sloped) {
    store_vector<kBatch<T>>(share + position, new_share);
    store_vector<kBatch<T>>(sloped + position, new_sloped);
  }

  template <bool Transposed>
  FF_INLINE void drop(const Dropout& dropout, const Chunk<T>& chunk, int64_t head, int64_t node) {
    using Bits = Vector<uint32_t, kBatch<T>>;
    const Bits own = uint32_t(node) - Bits{};
    for_each_batch<false>(chunk, [&](const auto& step) FF_LAMBDA {
      const Bits other = (Bits)load_vector<kBatch<T>>(step.columns);
      const Bits hash = dropout_hash(*dropout.seed, head, Transposed ? other : own, Transposed ? own : other);
      const Batch<T> mask = __builtin_convertvector(hash >= dropout.threshold, Batch<T>) * T(-dropout.scale);
      store(step.position, mask * step.load(share), mask * step.load(sloped));
    });
  }

  // Calls finish(walk, column, sum of share * row, sum of sloped * row) for each tile.
  template <class Finish>
  FF_INLINE void mix(const Chunk<T>& chunk, const HeadColumns<T>& from, const Finish& finish) const {
    const auto run = [&](auto walk, int64_t column) FF_LAMBDA {
      using Walk = decltype(walk);
      const auto totals = Walk::template sum<false>(chunk, [&](auto& sums, const auto& step) FF_LAMBDA {
        const auto row = step.row(from.rows + column, from.stride);
        sums.first += step.entry(share) * row;
        sums.second += step.entry(sloped) * row;
      });
      finish(walk, column, Walk::finish(totals.first), Walk::finish(totals.second));
    };
    if (!with_whole_walk<T, false>(from.width, run))
      with_tiles<T, FF_VECTOR_BYTES == 64 ? 8 : 4>(from.width, run);
  }
};

template <class T>
FF_INLINE Batch<T> logit_slope(Batch<T> score, Batch<T> weight, T negative_slope) {
  return score > 0 ? weight : weight * negative_slope;
}

// Between sweeps, `softmax` holds the total instead of its inverse.
template <bool Whole, class T>
FF_INLINE void attend_row(const Attention<T>& p, int64_t i, int64_t head, const Part& part) {
  const int64_t slot = i * p.heads + head, start = part.begin, end = part.end;
  T *out = p.out + slot * p.width, *tilt = p.tilt + slot * p.width;
  const T lowest = -__builtin_inf(), own_score = p.score_dst[slot];
  T largest = lowest, total = 0, total_sloped = 0, inverse = 0;
  if (!Whole) prefetch_later(out, tilt, p.softmax + 2 * slot, p.slopes + slot, p.score_dst + slot);
  if (!part.first)
    largest = p.softmax[2 * slot], total = p.softmax[2 * slot + 1], total_sloped = p.slopes[slot];
  const HeadColumns<T> values(p, p.value, head);
  Shares<T> shares;
  PaddedChunk<T> padded;
  int64_t begin = start;
  do {
    const Chunk<T> chunk = padded.chunk(p.matrix, begin, end);
    Batch<T> top = largest - Batch<T>{};
    for_each_batch<Whole>(chunk, [&](const auto& step) FF_LAMBDA {
      const Batch<T> score = own_score + step.fetch(p.score_src + head, p.heads);
      const Batch<T> slope = logit_slope(score, step.load(chunk.weights), p.negative_slope);
      const Batch<T> logit = step.or_else(slope * score, lowest);
      values.prefetch(step.columns);
      top = greater(top, logit);
      shares.store(step.position, logit, slope);
    });
    const T previous = largest;
    largest = largest_lane<T>(top);
    Batch<T> sum{}, sum_sloped{};
    for (int64_t at = 0; at < chunk.count; at += kBatch<T>) {
      const Batch<T> share = exp_nonpositive<T>(load_vector<kBatch<T>>(shares.share + at) - largest);
      const Batch<T> sloped = share * load_vector<kBatch<T>>(shares.sloped + at);
      sum += share;
      sum_sloped += sloped;
      shares.store(at, share, sloped);
    }
    if (p.dropout.seed) shares.template drop<false>(p.dropout, chunk, head, i);

    const bool first = part.first && begin == start, last = part.last && begin + kChunk >= end;
    const T carry = first ? 0 : exp_nonpositive<T>((previous - largest) - Batch<T>{})[0];
    total = total * carry + sum_lanes<T>(sum);
    total_sloped = total_sloped * carry + sum_lanes<T>(sum_sloped);
    inverse = start == end ? 0 : 1 / total;
    shares.mix(chunk, values, [&](auto walk, int64_t column, auto mixed, auto tilted) FF_LAMBDA {
      if (!first) {
        mixed += carry * walk.own(out + column);
        tilted += carry * walk.own(tilt + column);
      }
      if (last) {
        mixed = inverse * mixed;
        tilted = inverse * (tilted - total_sloped * mixed);
      }
      walk.store(out + column, mixed);
      walk.store(tilt + column, tilted);
    });
    begin += kChunk;
  } while (begin < end);
  p.softmax[2 * slot] = largest;
  p.softmax[2 * slot + 1] = part.last ? inverse : total;
  if (!part.last) p.slopes[slot] = total_sloped;
}

// Calls body(problem, row, head, the row's part, sweep). GUIDE's one head of width 16 gets its own copy of
// the loop, whose strides and tiles are known to the compiler.
template <class T, class Body>
void for_each_row_head(const Attention<T>& problem, const Body& shared_body) {
  for_each_sweep(problem.matrix, problem.heads * (problem.width + 4), [&](const auto sweep) {
    const auto run = [&](int64_t heads, int64_t width, int64_t begin, int64_t end) FF_LAMBDA {
      const Body body = shared_body;
      Attention<T> p = problem;
      p.heads = heads, p.width = width;
      for (int64_t row = begin; row < end; ++row) {
        const Part part = sweep.part(p.matrix, row);
        for (int64_t head = 0; head < heads && part.is_due; ++head) body(p, row, head, part, sweep);
      }
    };
    const int64_t columns = problem.heads * problem.width;
    if (problem.heads == 1 && problem.width == 16)
      return parallel_rows(problem.matrix, 16, [&](int64_t begin, int64_t end) { run(1, 16, begin, end); });
    parallel_rows(problem.matrix, columns,
                  [&](int64_t begin, int64_t end) { run(problem.heads, problem.width, begin, end); });
  });
}

template <class T>
void similarity_attention(const Attention<T>& problem, Queue) {
  for_each_row_head(problem, [](const Attention<T>& p, int64_t i, int64_t head, const Part& part, auto sweep)
                                 FF_LAMBDA { attend_row<sweep.kOnly>(p, i, head, part); });
}

template <class T>
FF_INLINE void record_row(const AttentionBackward<T>& b, int64_t slot) {
  const Attention<T>& p = b.forward;
  T with_out = 0, with_tilt = 0;
  for_each_tile<T>(p.width, [&](auto walk, int64_t column) FF_LAMBDA {
    const int64_t at = slot * p.width + column;
    with_out += walk.dot(walk.own(b.grad + at), walk.own(p.out + at));
    with_tilt += walk.dot(walk.own(b.grad + at), walk.own(p.tilt + at));
  });
  b.grad_dst[slot] = with_tilt;
  T* record = b.records + 4 * slot;
  record[0] = p.score_dst[slot];
  record[1] = p.softmax[2 * slot];
  record[2] = p.softmax[2 * slot + 1];
  record[3] = with_out;
}

template <bool Whole, class T>
FF_INLINE void attend_column(const Attention<T>& p, const AttentionBackward<T>& b, int64_t j, int64_t head,
                             const Part& part) {
  const int64_t slot = j * p.heads + head, start = part.begin, end = part.end;
  T* grad_value = b.grad_value + slot * p.width;
  const T own_score = p.score_src[slot];
  if (!Whole) prefetch_later(grad_value, p.value + slot * p.width, b.grad_src + slot, p.score_src + slot);
  T grad_src = part.first ? 0 : b.grad_src[slot];
  const HeadColumns<T> grads(p, b.grad, head);
  Shares<T> shares;
  PaddedChunk<T> padded;
  int64_t begin = start;
  do {
    const Chunk<T> chunk = padded.chunk(p.matrix, begin, end);
    Batch<T> offset{};
    for_each_batch<Whole>(chunk, [&](const auto& step) FF_LAMBDA {
      const auto [field] = step.template records<4>(b.records + 4 * head, 4 * p.heads);
      const Batch<T> score = field[0] + own_score;
      const Batch<T> slope = logit_slope(score, step.load(chunk.weights), p.negative_slope);
      // Clamping also keeps the product out of a fused multiply-add, so it rounds as it did forward.
      const Batch<T> share = exp_nonpositive<T>(lesser(slope * score, field[1]) - field[1]) * field[2];
      grads.prefetch(step.columns);
      offset += share * slope * field[3];
      shares.store(step.position, share, share * slope);
    });
    if (p.dropout.seed) shares.template drop<true>(p.dropout, chunk, head, j);

    grad_src -= sum_lanes<T>(offset);
    shares.mix(chunk, grads, [&](auto walk, int64_t column, auto mixed, auto tilted) FF_LAMBDA {
      if (!part.first || begin != start) mixed += walk.own(grad_value + column);
      walk.store(grad_value + column, mixed);
      grad_src += walk.dot(tilted, walk.own(p.value + slot * p.width + column));
    });
    begin += kChunk;
  } while (begin < end);
  b.grad_src[slot] = grad_src;
}

template <class T>
void similarity_attention_backward(const AttentionBackward<T>& problem, Queue) {
  const Attention<T>& p = problem.forward;
  parallel_range(p.matrix.rows * p.heads, p.width, [&](int64_t begin, int64_t end) {
    const AttentionBackward<T> b = problem;
    for (int64_t slot = begin; slot < end; ++slot) record_row(b, slot);
  });
  for_each_row_head(
      p, [problem](const Attention<T>& forward, int64_t j, int64_t head, const Part& part, auto sweep)
             FF_LAMBDA { attend_column<sweep.kOnly>(forward, problem, j, head, part); });
}

}  // namespace fastfair::FF_ISA
