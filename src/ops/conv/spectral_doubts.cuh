// The outputs that a transform cannot vouch for: those near zero, and those whose windows hold NaN
// or infinity, which the transform took for zeros.
//
// An output near zero stands if a few of its terms are large, as it is then no less accurate than a
// direct sum. One with few terms that are not zero is summed directly. The Toeplitz kernel redoes
// the tiles of any others.
#pragma once

#include "ops/conv/spectral_batch.cuh"
#include "ops/conv/spectral_lines.cuh"
#include "ops/conv/toeplitz_plan.hpp"

namespace warpsmith::detail::conv {

/// The elements of one kind in the input lines under a line of output.
class Terms {
 public:
  /// For each word of a mask, a bit for each line in which that word is not zero.
  using Room = unsigned[kMaskWords][kPoints / 32];

  /// The whole block constructs it. Line u has the mask `masks[2 * u].*kind`.
  __device__ Terms(const Lines& lines, int line, const LineMasks* masks, Mask LineMasks::* kind,
                   Room& room)
      : m_lines(lines), m_input(lines.input(line).data), m_masks(&(masks->*kind)), m_room(room) {
    __syncthreads();
    const int lane = threadIdx.x % 32;
    bool any = false;
#pragma unroll 1
    for (int u = threadIdx.x; u - lane < lines.plan.filter_lines; u += kFourierThreads) {
      const Mask mask = u < lines.plan.filter_lines ? mask_of(u) : Mask{};
#pragma unroll
      for (int word = 0; word < kMaskWords; ++word) {
        const unsigned occupied = __ballot_sync(~0U, mask.words[word] != 0);
        if (lane == 0) room[word][u / 32] = occupied;
        any |= occupied != 0;
      }
    }
    m_any = __syncthreads_or(any);
  }

  __device__ bool any() const { return m_any; }

  /// Calls `visit(element, tap)` for those in the window of output `at`, starting near the largest
  /// tap, for as long as it returns true.
  template <class Visit>
  __device__ void for_each(int at, const LargestTap& largest, Visit visit) const {
    const SpectralPlan& plan = m_lines.plan;
    const int first = at / 32, last = (at + plan.filter_pitch - 1) / 32;
    const int groups = (plan.filter_lines + 31) / 32;
    const unsigned onward = ~0U << largest.line % 32;
    int word = (at + largest.column) / 32;
#pragma unroll 1
    for (int i = first; i <= last; ++i, word = word == last ? first : word + 1) {
      int group = largest.line / 32;
#pragma unroll 1
      for (int j = 0; j <= groups; ++j, group = group + 1 == groups ? 0 : group + 1) {
        unsigned left = m_room[word][group] & (j == 0 ? onward : j == groups ? ~onward : ~0U);
        for (; left != 0; left &= left - 1) {
          if (!visit_word(at, 32 * group + __ffs(left) - 1, word, visit)) return;
        }
      }
    }
  }

 private:
  __device__ const Mask& mask_of(int u) const {
    return m_masks[u * (2 * sizeof(LineMasks) / sizeof(Mask))];
  }

  template <class Visit>
  __device__ bool visit_word(int at, int u, int word, Visit& visit) const {
    const Line taps = m_lines.filter(u);
    const float* const x = m_input + u * m_lines.input_pitch();
    const auto from = [&](int column) {
      return __funnelshift_lc(0, ~0U, max(column - 32 * word, 0));
    };
    unsigned left = mask_of(u).words[word] & from(at) & ~from(at + taps.end);
    for (; left != 0; left &= left - 1) {
      const int column = 32 * word + __ffs(left) - 1;
      if (!visit(__ldg(x + column), __ldg(taps.data + column - at))) return false;
    }
    return true;
  }

  const Lines& m_lines;
  const float* m_input;
  const Mask* m_masks;
  const Room& m_room;
  bool m_any;
};

/// Settles the outputs of one line. Bit i of `doubts` stands for the thread's point i. The whole
/// block calls this.
__device__ inline void settle(const Lines& lines, int line, unsigned doubts, const Guard& guard,
                              const LineMasks* masks, const TileMarks& redo, Terms::Room& room) {
  // Beyond about this many terms for a thread, the Toeplitz kernel is quicker.
  int budget = 256;
  const Line y = lines.output(line);
  const auto for_points = [&](unsigned points, auto f) {
#pragma unroll 1
    for (; points != 0; points &= points - 1) {
      const int i = __ffs(points) - 1;
      if (const int at = i * kFourierThreads + threadIdx.x; at < y.end) f(i, at);
    }
  };
  const auto give_up = [&](int /*i*/, int at) {
    redo.mark(lines.row(line), lines.left(line) + at);
  };
  if (isnan(guard.limit)) return for_points(doubts, give_up);

  // The term of the largest tap is mostly enough.
  const float enough = static_cast<float>(kEnoughMagnitude * guard.limit);
  const Line beneath = lines.input(line + guard.largest.line);
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const int at = i * kFourierThreads + threadIdx.x + guard.largest.column;
    const float element = doubts >> i & 1 ? beneath[at] : 0;
    if (fabsf(element) * guard.largest.magnitude > enough) doubts &= ~(1U << i);
  }

  if (guard.has_non_finite) {
    const Terms terms(lines, line, masks, &LineMasks::non_finite, room);
    for_points(terms.any() ? (1U << kRadix) - 1 : 0, [&](int i, int at) {
      float sum = 0;
      terms.for_each(at, guard.largest, [&](float element, float tap) {
        sum = fmaf(element, tap, sum);
        return !isnan(sum) && --budget > 0;
      });
      if (sum == 0) return;
      doubts &= ~(1U << i);
      y.data[at] = activate(lines.job.activation, sum);
      if (!isnan(sum) && budget <= 0) give_up(i, at);
    });
  }

  if (__syncthreads_or(doubts) == 0) return;
  const Terms terms(lines, line, masks, &LineMasks::non_zero, room);
  // The transform's outputs have been rounded so that an empty sum is zero.
  for_points(terms.any() ? doubts : 0, [&](int i, int at) {
    float sum = 0, magnitude = 0;
    bool whole = true;
    terms.for_each(at, guard.largest, [&](float element, float tap) {
      sum = fmaf(element, tap, sum);
      magnitude += fabsf(element * tap);
      whole = magnitude <= enough && --budget > 0;
      return whole;
    });
    if (whole) {
      y.data[at] = activate(lines.job.activation, sum);
    } else if (magnitude <= enough) {
      give_up(i, at);
    }
  });
}

}  // namespace warpsmith::detail::conv
