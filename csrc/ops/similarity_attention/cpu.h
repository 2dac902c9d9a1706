// Both passes mix rows with `share`, the attention, and `sloped`, that times the logit's derivative by the
// scores.
//
// Forward, shares are needed before a row's largest logit is known. They are taken against a shift that
// starts at zero. A segment whose shares prove too large or too small moves the shift to its largest logit,
// and is done again.
#pragma once

#include "common/backend.h"
#include "ops/similarity_attention/cpu_rows.h"

namespace fastfair::FF_ISA {

template <class T>
struct Logits {
  Register<T> slope, logit;

  FF_INLINE Logits(Register<T> score, Register<T> weight, T negative_slope)
      : slope(score > 0 ? weight : weight * negative_slope), logit(slope * score) {}

  // The floor only keeps the product out of a fused multiply-add, so that it rounds as the shift did.
  FF_INLINE Register<T> shares(Register<T> shift) const {
    constexpr T kFloor = sizeof(T) == 4 ? -__FLT_MAX__ : -__DBL_MAX__;
    return exponential<T>(lesser(greater(logit, kFloor - Register<T>{}) - shift, 32 - Register<T>{}));
  }
};

template <class... Items>
FF_INLINE void prefetch_each(const Items*... items) {
  (__builtin_prefetch(items), ...);
}

// Until a row's last segment, `softmax` holds the total instead of its inverse.
template <class T>
struct AttendRows {
  static constexpr bool kTransposed = false;
  static constexpr T kLargestTotal = 1 << 23;
  const Attention<T>& p;
  const int64_t head;
  const HeadColumns<T> scores{p.score_src + head, p.heads}, rows{p.value + head * p.width, p.heads * p.width};

  FF_INLINE AttendRows(const Attention<T>& problem, int64_t head) : p(problem), head(head) {}

  FF_INLINE void prefetch_own(int64_t row) const {
    const int64_t slot = row * p.heads + head, at = slot * p.width;
    prefetch_each(p.out + at, p.out_by_dst + at, p.softmax + 2 * slot, p.slopes + slot, p.score_dst + slot);
  }

  FF_INLINE Logits<T> logits(const RowSegment<T>& segment, const VectorStep<T>& step) const {
    return {p.score_dst[segment.row * p.heads + head] + step.fetch(scores.first, scores.stride),
            step.load(segment.weights), p.negative_slope};
  }

  FF_INLINE Weights<T> weigh(const RowSegment<T>& segment, const VectorStep<T>& step) const {
    const Logits<T> own = logits(segment, step);
    const Register<T> share = own.shares(p.softmax[2 * (segment.row * p.heads + head)] - Register<T>{}),
                      sloped = share * own.slope;
    return {share, sloped, {step.in_row(share), step.in_row(sloped)}};
  }

  // Says whether the segment has another logit to move to. It takes copies, to leave the caller's in
  // registers.
  static __attribute__((noinline)) bool move_shift(const Attention<T> p, int64_t head,
                                                   const RowSegment<T> segment) {
    constexpr T kLowest = -__builtin_inf();
    Register<T> top = kLowest - Register<T>{};
    for (int64_t at = 0; at < segment.count; at += kRegisterLanes<T>) {
      const VectorStep<T> step(segment, at);
      top = greater(top, step.in_row(AttendRows(p, head).logits(segment, step).logit, kLowest));
    }
    const int64_t slot = segment.row * p.heads + head;
    const T largest = largest_lane<T>(top), shift = p.softmax[2 * slot];
    if (largest == kLowest || largest == shift) return false;
    p.softmax[2 * slot] = largest;
    if (segment.first) return true;
    const T carry = largest > shift ? exponential<T>((shift - largest) - Register<T>{})[0] : 0;
    p.softmax[2 * slot + 1] *= carry, p.slopes[slot] *= carry;
    for (int64_t at = slot * p.width; at < (slot + 1) * p.width; ++at)
      p.out[at] *= carry, p.out_by_dst[at] *= carry;
    return true;
  }

  template <class ForTiles>
  FF_INLINE bool finish(const RowSegment<T>& segment, const Tally<T>& tally, const ForTiles& tiles) const {
    const int64_t slot = segment.row * p.heads + head;
    T *out = p.out + slot * p.width, *out_by_dst = p.out_by_dst + slot * p.width,
      *softmax = p.softmax + 2 * slot;
    const T added = sum_lanes<T>(tally.first), total = softmax[1] + added;
    const bool out_of_range = added > kLargestTotal || total < 1 / kLargestTotal;
    if (__builtin_expect(out_of_range, 0) && segment.count && move_shift(p, head, segment)) return false;
    const T total_sloped = sum_lanes<T>(tally.second) + (segment.first ? 0 : p.slopes[slot]);
    const T inverse = segment.count ? 1 / total : 0;
    softmax[1] = segment.last ? inverse : total, p.slopes[slot] = total_sloped;
    tiles([&](auto traversal, int64_t column, auto mixed, auto derivative) FF_LAMBDA {
      if (!segment.first)
        mixed += traversal.own(out + column), derivative += traversal.own(out_by_dst + column);
      if (segment.last) mixed = inverse * mixed, derivative = inverse * (derivative - total_sloped * mixed);
      traversal.store(out + column, mixed);
      traversal.store(out_by_dst + column, derivative);
    });
    return true;
  }
};

template <class T>
void similarity_attention(const Attention<T>& p, Queue) {
  parallel_range(p.matrix.rows * p.heads, 0, [softmax = p.softmax](int64_t begin, int64_t end) {
    for (int64_t at = 2 * begin; at < 2 * end; ++at) softmax[at] = 0;
  });
  mix_rows<AttendRows<T>>(p);
}

template <class T>
FF_INLINE void record_row(const AttentionBackward<T>& b, int64_t slot) {
  const Attention<T>& p = b.forward;
  T with_out = 0, with_derivative = 0;
  for_each_tile<T>(p.width, [&](auto traversal, int64_t column) FF_LAMBDA {
    const int64_t at = slot * p.width + column;
    with_out += traversal.dot(traversal.own(b.grad + at), traversal.own(p.out + at));
    with_derivative += traversal.dot(traversal.own(b.grad + at), traversal.own(p.out_by_dst + at));
  });
  b.grad_dst[slot] = with_derivative;
  T* record = b.records + 4 * slot;
  record[0] = p.score_dst[slot];
  record[1] = p.softmax[2 * slot];
  record[2] = p.softmax[2 * slot + 1];
  record[3] = with_out;
}

template <class T>
struct AttendColumns {
  static constexpr bool kTransposed = true;
  const AttentionBackward<T>& b;
  const int64_t head;
  const Attention<T>& p = b.forward;
  const HeadColumns<T> scores{b.records + 4 * head, 4 * p.heads},
      rows{b.grad + head * p.width, p.heads * p.width};

  FF_INLINE AttendColumns(const AttentionBackward<T>& problem, int64_t head) : b(problem), head(head) {}

  FF_INLINE void prefetch_own(int64_t row) const {
    const int64_t slot = row * p.heads + head, at = slot * p.width;
    prefetch_each(b.grad_value + at, p.value + at, b.grad_src + slot, p.score_src + slot);
  }

  FF_INLINE Weights<T> weigh(const RowSegment<T>& segment, const VectorStep<T>& step) const {
    const auto [field] = step.template records<4>(scores.first, scores.stride);
    const Logits<T> own(field[0] + p.score_src[segment.row * p.heads + head], step.load(segment.weights),
                        p.negative_slope);
    const Register<T> share = own.shares(field[1]) * field[2], sloped = share * own.slope;
    return {share, sloped, {step.in_row(sloped * field[3])}};
  }

  template <class ForTiles>
  FF_INLINE bool finish(const RowSegment<T>& segment, const Tally<T>& tally, const ForTiles& tiles) const {
    const int64_t slot = segment.row * p.heads + head, at = slot * p.width;
    T total = (segment.first ? 0 : b.grad_src[slot]) - sum_lanes<T>(tally.first);
    tiles([&](auto traversal, int64_t column, auto mixed, auto derivative) FF_LAMBDA {
      if (!segment.first) mixed += traversal.own(b.grad_value + at + column);
      traversal.store(b.grad_value + at + column, mixed);
      total += traversal.dot(derivative, traversal.own(p.value + at + column));
    });
    b.grad_src[slot] = total;
    return true;
  }
};

template <class T>
void similarity_attention_backward(const AttentionBackward<T>& problem, Queue) {
  const Attention<T>& p = problem.forward;
  parallel_range(p.matrix.rows * p.heads, p.width, [&](int64_t begin, int64_t end) {
    const AttentionBackward<T> b = problem;
    for (int64_t slot = begin; slot < end; ++slot) record_row(b, slot);
  });
  mix_rows<AttendColumns<T>>(problem);
}

}  // namespace fastfair::FF_ISA
