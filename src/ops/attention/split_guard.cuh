// Decides whether the split kernel's rows are as accurate as FP32, and writes them.
//
// A value or a weight that is far under its block's largest is out by up to 2^-25 of the block's
// unit. An output stands if the magnitudes of its terms add up to 2^18 times what that can come to.
// A lower bound on that total is its last step and the rest, each as a magnitude: the output may
// have cancelled, but hardly both of those. Where they have, the warp adds up the terms of the step
// that lost most. What is still in doubt is marked, for the general kernel.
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
      const float loss = loss_of(step, unit, half);
      bounds[half] *= step.decay[half];
      if (loss > bounds[half]) keys[half] = first_key;
      bounds[half] += loss;
    }
  }

  /// For a whole warp, before the last step is added: a bit for each of a block's sums that is in
  /// doubt. `product` is that step's, in `unit`.
  template <int N>
  __device__ unsigned doubts(const Softmax::Step& step, float unit, const float (&sums)[N],
                             const float (&product)[N]) const {
    unsigned bits = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float decay = step.decay[half], gain = unit * step.gain[half];
      const float least =
          kWeightScale * needed_for(fmaf(bounds[half], decay, loss_of(step, unit, half)));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (half_of(i) == half && fmaf(fabsf(product[i]), gain, fabsf(sums[i]) * decay) < least)
          bits |= 1U << i;
      }
    }
    return bits;
  }

  /// For a whole warp: the sum of weight * |value| that hides a row's losses.
  __device__ static float needed_for(float bound) { return 0x1p-7F * across_quad(bound); }

  /// The values' errors count by their weights, and the weights' own as a sum of roundings.
  __device__ static float loss_of(const Softmax::Step& step, float unit, int half) {
    return unit * step.gain[half] * (step.total[half] + 1);
  }

  float bounds[2] = {};  ///< In units of 2^-25, for this thread's keys.
  int keys[2] = {};      ///< Where the last step starts that lost more than all before it.
  float score_unit = 0;  ///< The largest.
};

/// One output in doubt, and the step of its row that lost most.
struct Doubt {
  int query, column, key;
  float peak, needed;
};

/// For a whole warp: whether that step's terms add up to what is needed. All of the block waits
/// for this, so two lanes share a key, and have their loads in flight together.
__device__ inline bool is_settled(const Call<float>& call, const Schedule& schedule,
                                  const SplitTile& tile, const Doubt& doubt) {
  constexpr int kLoads = 8;
  const int lane = threadIdx.x % 32, key_head = tile.key_head(schedule);
  const Line line = tile.line(schedule, doubt.query);
  const float* const q = call.q.at(tile.batch, tile.head, doubt.query);
  float magnitude = 0;
#pragma unroll 1
  for (int first = doubt.key; first < doubt.key + kSide; first += 16) {
    const int key = first + lane / 2;
    const bool covered = line.covers(key);
    const float* const k = call.k.at(tile.batch, key_head, key);
    const float value = covered ? call.v.at(tile.batch, key_head, key)[doubt.column] : 0;
    float dot = 0;
#pragma unroll 1
    for (int start = 0; start < call.width; start += 8 * kLoads) {
      float4 x[kLoads] = {}, y[kLoads] = {};
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int column = start + 8 * i + lane % 2 * 4;
        if (!covered || column >= call.width) continue;
        x[i] = __ldg(reinterpret_cast<const float4*>(q + column));
        y[i] = __ldg(reinterpret_cast<const float4*>(k + column));
      }
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        dot += x[i].x * y[i].x + x[i].y * y[i].y + x[i].z * y[i].z + x[i].w * y[i].w;
    }
    dot += __shfl_xor_sync(kWholeWarp, dot, 1);
    const float score =
        hide_one<float>(dot * call.log2_scale, call.mask, line, key, std::numbers::log2e_v<float>);
    float terms = power_of_two(fminf(score - doubt.peak, 0)) * fabsf(value);
    for (int bit = 2; bit < 32; bit *= 2) terms += __shfl_xor_sync(kWholeWarp, terms, bit);
    magnitude += terms;
    if (__all_sync(kWholeWarp, magnitude >= doubt.needed)) return true;
  }
  return false;
}

/// A bit for each of a thread's sums that lies less than `columns` from its first.
__device__ inline unsigned sums_before(int columns) {
  columns = max(columns, 0);
  const unsigned last = columns % 8 == 0 ? 0 : columns % 8 == 1 ? 0b0101 : 0b1111;
  return __funnelshift_lc(~0U, last, columns / 8 * 4);
}

/// Writes a warp's rows, their statistics and their mark.
template <int kBlocks, int N>
__device__ void store_and_mark(const Call<float>& call, const Schedule& schedule,
                               const SplitTile& tile, int first_row,
                               const float (&sums)[kBlocks][N], const Softmax& softmax,
                               const Losses& losses, unsigned (&doubts)[kBlocks]) {
  // A score's error is under 2^-8 of its unit, which must not exceed the rounding of the largest.
  constexpr float kMaxScoreUnit = 0x1p-15F;
  constexpr int kMostResolved = 4;
  const int lane = threadIdx.x % 32, columns = call.value_width - 2 * (lane % 4);
  float needed[2], peaks[2], zero = 0;  // Or else NaN.
  unsigned in_rows = 0;
  bool failed = false;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float2 statistics = softmax.statistics(half);
    needed[half] = Losses::needed_for(losses.bounds[half]), peaks[half] = statistics.x;
    const int row = first_row + lane / 4 + 8 * half;
    if (row >= call.queries) continue;
    in_rows |= 0x33333333U << 2 * half;
    failed |= losses.score_unit > kMaxScoreUnit * fmaxf(fabsf(statistics.x), 1);
    if (call.statistics != nullptr && lane % 4 == 0)
      call.statistics[call.row_index(tile.batch, tile.head, row)] = statistics;
    const float factor = normalizer_of(statistics.y) / kWeightScale;
    float* const target = call.output.at(tile.batch, tile.head, row) + 2 * (lane % 4);
#pragma unroll
    for (int i = 2 * half; i < kBlocks * N; i += 4) {
      if (column_of(i) >= columns) break;
      const float2 pair{sums[i / N][i % N] * factor, sums[i / N][i % N + 1] * factor};
      *reinterpret_cast<float2*>(target + column_of(i)) = pair;
      zero = fmaf(pair.x, 0, fmaf(pair.y, 0, zero));
    }
  }

  int count = 0;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    doubts[block] &= in_rows & sums_before(columns - 2 * N * block);
    count += __popc(doubts[block]);
  }
  int left = __reduce_add_sync(kWholeWarp, count);
  failed = __any_sync(kWholeWarp, failed || zero != 0) || left > kMostResolved;
#pragma unroll 1
  for (; left > 0 && !failed; --left) {
    const int owner = __ffs(__ballot_sync(kWholeWarp, count > 0)) - 1;
    int sum = -1;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      if (lane != owner || sum >= 0 || doubts[block] == 0) continue;
      sum = block * N + __ffs(doubts[block]) - 1;
      doubts[block] &= doubts[block] - 1, --count;
    }
    const auto owned = [=](auto value) { return __shfl_sync(kWholeWarp, value, owner); };
    const bool lower = half_of(sum) != 0;
    failed = !is_settled(
        call, schedule, tile,
        {owned(first_row + lane / 4 + 8 * lower), owned(column_of(sum) + 2 * (lane % 4)),
         owned(lower ? losses.keys[1] : losses.keys[0]), owned(lower ? peaks[1] : peaks[0]),
         owned(lower ? needed[1] : needed[0])});
  }
  std::uint8_t* const mark = tile.mark(schedule, first_row);
  if (mark != nullptr && lane == 0) *mark = failed;
}

}  // namespace warpsmith::detail::attention
