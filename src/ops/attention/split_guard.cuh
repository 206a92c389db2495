// Decides whether the split kernel's rows are as accurate as FP32, and writes them.
//
// A value or a weight that is far under its block's largest is out by up to 2^-25 of the block's
// unit. An output stands if the magnitudes of its terms add up to 2^18 times what that can come to.
// The output itself is a lower bound on that total. Where it has cancelled, the warp adds up the
// magnitudes of the step that lost most. What is still in doubt is marked, for the general kernel.
#pragma once

#include <numbers>

#include "ops/attention/schedule.cuh"

namespace warpsmith::detail::attention {

using SplitTile = Tile<kRowsPerSpan, kSide>;

/// Weights are at most 1, and are split at this multiple.
inline constexpr float kWeightScale = 0x1p15F;

/// What the splits may have lost, in a thread's two rows.
struct Losses {
  /// `unit` is the largest of the step's blocks of values.
  __device__ void add(const Softmax::Step& step, float unit, int first_key) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // The values' errors count by their weights, and the weights' own as a sum of roundings.
      const float loss = unit * step.gain[half] * (step.total[half] + 1);
      bounds[half] *= step.decay[half];
      if (loss > bounds[half]) keys[half] = first_key;
      bounds[half] += loss;
    }
  }

  float bounds[2] = {};  ///< In units of 2^-25, for this thread's keys.
  int keys[2] = {};      ///< Where the last step starts that lost more than all before it.
  float score_unit = 0;  ///< The largest.
};

/// For a whole warp: the sum of weight * |value| in one column, over the step from `key` on.
__device__ inline float magnitude_of_step(const Call<float>& call, const Schedule& schedule,
                                          const SplitTile& tile, int query, int column, int key,
                                          float peak) {
  const Line line = tile.line(schedule, query);
  const int key_head = tile.key_head(schedule);
  const auto* const q = reinterpret_cast<const float4*>(call.q.at(tile.batch, tile.head, query));
  float magnitude = 0;
#pragma unroll 1
  for (int turn = 0; turn < kSide; turn += 32) {
    const int own = key + turn + threadIdx.x % 32;
    if (!line.covers(own)) continue;
    const auto* const k = reinterpret_cast<const float4*>(call.k.at(tile.batch, key_head, own));
    const float value = call.v.at(tile.batch, key_head, own)[column];
    float dot = 0;
#pragma unroll 4
    for (int i = 0; 4 * i < call.width; ++i) {
      const float4 x = q[i], y = k[i];
      dot += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    }
    const float score =
        hide_one<float>(dot * call.log2_scale, call.mask, line, own, std::numbers::log2e_v<float>);
    magnitude += power_of_two(fminf(score - peak, 0)) * fabsf(value);
  }
  for (int bit = 1; bit < 32; bit *= 2) magnitude += __shfl_xor_sync(kWholeWarp, magnitude, bit);
  return magnitude;
}

/// Writes a warp's rows, their statistics and their mark.
template <int kBlocks, int N>
__device__ void store_and_mark(const Call<float>& call, const Schedule& schedule,
                               const SplitTile& tile, int first_row,
                               const float (&sums)[kBlocks][N], const Softmax& softmax,
                               const Losses& losses) {
  // A score's error is under 2^-8 of its unit, which must not exceed the rounding of the largest.
  constexpr float kMaxScoreUnit = 0x1p-15F, kNeededForLoss = 0x1p-7F;
  constexpr int kMostResolved = 4;
  const int lane = threadIdx.x % 32;
  float needed[2], peaks[2], zero = 0;  // Or else NaN.
  int doubts = 0, doubted = 0;
  bool failed = false;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float2 statistics = softmax.statistics(half);
    needed[half] = kNeededForLoss * across_quad(losses.bounds[half]), peaks[half] = statistics.x;
    const int row = first_row + lane / 4 + 8 * half;
    if (row >= call.queries) continue;
    failed |= losses.score_unit > kMaxScoreUnit * fmaxf(fabsf(statistics.x), 1);
    if (call.statistics != nullptr && lane % 4 == 0)
      call.statistics[call.row_index(tile.batch, tile.head, row)] = statistics;
    const float normalizer = normalizer_of(statistics.y);
    const float factor = normalizer / kWeightScale, floor = needed[half] * normalizer;
    float* const target = call.output.at(tile.batch, tile.head, row) + 2 * (lane % 4);
    const int columns = call.value_width - 2 * (lane % 4);
#pragma unroll
    for (int i = 2 * half; i < kBlocks * N; i += 4) {
      if (column_of(i) >= columns) break;
      const float2 pair{sums[i / N][i % N] * factor, sums[i / N][i % N + 1] * factor};
      *reinterpret_cast<float2*>(target + column_of(i)) = pair;
      zero = fmaf(pair.x, 0, fmaf(pair.y, 0, zero));
      if (fabsf(pair.x) < floor) ++doubts, doubted = i;
      if (fabsf(pair.y) < floor && column_of(i) + 1 < columns) ++doubts, doubted = i + 1;
    }
  }

  unsigned owners = __ballot_sync(kWholeWarp, doubts > 0);
  failed =
      __any_sync(kWholeWarp, failed || zero != 0 || doubts > 1) || __popc(owners) > kMostResolved;
#pragma unroll 1
  for (; owners != 0 && !failed; owners &= owners - 1) {
    const auto owned = [=](auto value) {
      return __shfl_sync(kWholeWarp, value, __ffs(owners) - 1);
    };
    const bool lower = half_of(doubted) != 0;
    const float magnitude = magnitude_of_step(
        call, schedule, tile, owned(first_row + lane / 4 + 8 * lower),
        owned(column_of(doubted) + 2 * (lane % 4)), owned(lower ? losses.keys[1] : losses.keys[0]),
        owned(lower ? peaks[1] : peaks[0]));
    failed = !__all_sync(kWholeWarp, magnitude >= owned(lower ? needed[1] : needed[0]));
  }
  std::uint8_t* const mark = tile.mark(schedule, first_row);
  if (mark != nullptr && lane == 0) *mark = failed;
}

}  // namespace warpsmith::detail::attention
