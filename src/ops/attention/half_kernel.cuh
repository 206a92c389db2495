// FP16 and BF16 attention on Hopper.
//
// One warp feeds three TMA pipelines, of queries, keys and values. Each other warpgroup owns 64
// queries. In a step it starts this step's scores and the last step's product with the values, and
// takes the softmax of the first while the second runs. The steps of a block's tiles form a single
// sequence, so that the tensor cores do not drain between tiles.
#pragma once

#include <numbers>

#include "ops/attention/bias_patch.cuh"
#include "ops/attention/hopper.cuh"
#include "ops/attention/schedule.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {

template <int Width, int Groups, int Keys, int Stages, int QueryStages, Hiding Hides>
struct HalfConfig {
  static constexpr int kWidth = Width;    ///< Narrower rows are padded with zeros.
  static constexpr int kGroups = Groups;  ///< The warpgroups that compute.
  static constexpr int kKeys = Keys;      ///< In a step.
  static constexpr int kStages = Stages;  ///< Of keys, and of values.
  static constexpr int kQueryStages = QueryStages;

  static_assert(Groups == 2 || Groups == 4);
  /// For each thread that computes: its share of what the loading warpgroup gives up.
  static constexpr int kRegisters = Groups == 2 ? 240 : 112;
  static_assert(Groups == 2 || Hides == Hiding::nothing, "four have no registers to spare");
  static constexpr bool kPatched = Hides == Hiding::patch;
  using Place = Tile<Groups * kGroupRows, Keys, Hides>;
};

template <int Rows, int Width, int... Stages>
using PanelLayout = decltype(cute::tile_to_shape(
    cute::GMMA::Layout_K_SW128_Atom<cute::half_t>{},
    cute::Shape<cute::Int<Rows>, cute::Int<Width>, cute::Int<Stages>...>{}));

/// TMA only moves bits, so BF16 travels as FP16.
template <class Op, int Height, int Width, int... Stages, class T>
auto describe_panels(const Rows<T>& array, const Extents& extents) {
  return block::make_tiled_tma_atom(Op{}, as_tensor<cute::half_t>(array, extents),
                                    PanelLayout<Height, Width, Stages...>{},
                                    cute::Shape<cute::Int<Height>, cute::Int<Width>>{});
}

template <class Config, class LoadQ, class LoadKv>
struct HalfStorage {
  /// Tells the pipelines how many warps read a stage, and that they do so through wgmma alone.
  using Readers = decltype(cute::make_tiled_mma(
      cute::SM90_64x64x16_F32F16F16_SS<kOverColumns, kOverColumns>{},
      cute::Layout<cute::Shape<cute::Int<Config::kGroups>, cute::_1, cute::_1>>{}));
  using QueryPipeline = block::TmaPipeline<Readers, LoadQ>;
  using KeyPipeline = block::TmaPipeline<Readers, LoadKv>;
  static constexpr int kPatches = Config::kWidth > kPanelWidth || Config::kPatched ? 2 : 1;

  typename QueryPipeline::Storage queries;
  typename KeyPipeline::Storage keys;
  typename KeyPipeline::Storage values;
  /// Each warp sends out its own 16 rows, a panel at a time, and so waits for no other warp.
  /// Its bias comes in the same way.
  cute::half_t patches[4 * Config::kGroups][kPatches][16 * kPanelWidth];
};

template <class Pipeline>
__device__ std::uint32_t first_stage(const Pipeline& pipeline) {
  return cute::cast_smem_ptr_to_uint(
      cute::raw_pointer_cast(cute::get<0>(pipeline.buffers()).data()));
}

/// Writes a warp's rows, which start at `first_row`, times `factors`.
template <class T, class Store, int kPatches, int N>
__device__ void store_rows(const Store& store, cute::half_t (&patches)[kPatches][16 * kPanelWidth],
                           const float (&sums)[N], const float (&factors)[2], int batch, int head,
                           int first_row) {
  using namespace cute;
  const int lane = threadIdx.x % 32;
  CUTE_UNROLL
  for (int panel = 0; panel < N / 32; ++panel) {
    half_t* const patch = patches[panel % kPatches];
    tma_store_wait<(N > 32)>();
    __syncwarp();
    CUTE_UNROLL
    for (int step = 0; step < 4; ++step) {
      const auto pair = [&](int j) {
        const int i = 32 * panel + 8 * step + 2 * j;
        return round_pair<T>(sums[i] * factors[j % 2], sums[i + 1] * factors[j % 2]);
      };
      // NOLINTNEXTLINE(bugprone-sizeof-expression): it turns bytes into elements.
      auto* const target = patch + swizzled(lane % 16, 2 * step + lane / 16) / sizeof(half_t);
      SM90_U32x4_STSM_N::copy(pair(0), pair(1), pair(2), pair(3),
                              *reinterpret_cast<uint128_t*>(target));
    }
    tma_store_fence();
    __syncwarp();
    if (elect_one_sync()) {
      Tensor from = make_tensor(make_smem_ptr(patch), typename Store::SmemLayout{});
      Tensor to = tile_at(store, cute::Shape<_16, Int<kPanelWidth>>{}, batch, head, first_row,
                          panel * kPanelWidth);
      block::block_copy(store.atom, group_modes<0, 2>(from), group_modes<0, 2>(to));
      tma_store_arrive();
    }
  }
}

template <class T, class Config, class LoadQ, class LoadKv, class Store>
__global__ __launch_bounds__((Config::kGroups + 1) * kGroupThreads, 1) void half_kernel(
    const __grid_constant__ LoadQ q, const __grid_constant__ LoadKv k,
    const __grid_constant__ LoadKv v, const __grid_constant__ Store store,
    const __grid_constant__ Schedule schedule, const float bias_factor) {
  constexpr int kRows = Config::kGroups * kGroupRows;
  constexpr int kKeys = Config::kKeys;
  constexpr int kWidth = Config::kWidth;
  using Storage = HalfStorage<Config, LoadQ, LoadKv>;
  Storage& smem = shared_storage<Storage>();
  typename Storage::QueryPipeline queries(smem.queries, q);
  typename Storage::KeyPipeline keys(smem.keys, k);
  typename Storage::KeyPipeline values(smem.values, v);
  const int warp = cutlass::canonical_warp_idx_sync();
  const int group = warp / 4;
  typename Config::Place tile(schedule);
  pdl_trigger();

  if (group == Config::kGroups) {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    if (warp % 4 != 0) return;
    const auto rows_of = [&](const auto& load, auto rows, int head, int first) {
      return tile_at(load, cute::make_shape(rows, cute::Int<kWidth>{}), tile.batch, head, first, 0);
    };
    for (; tile.exists(schedule); tile.advance(schedule)) {
      queries.push(rows_of(q, cute::Int<kRows>{}, tile.head, tile.index * kRows));
      const int head = tile.key_head(schedule);
      CUTE_NO_UNROLL
      for (int key = tile.key(tile.steps()); key < tile.span.last; key += kKeys) {
        keys.push(rows_of(k, cute::Int<kKeys>{}, head, key));
        values.push(rows_of(v, cute::Int<kKeys>{}, head, key));
      }
    }
    return;
  }

  cutlass::arch::warpgroup_reg_alloc<Config::kRegisters>();
  const Turns<Config::kGroups> turns(group);
  float scores[kKeys / 2];
  std::uint32_t weights[kKeys / 4];
  float sums[kWidth / 2] = {};
  float decay[2];
  Softmax softmax;
  int query_stage = queries.wait();
  int step = 0;
  int steps = tile.steps();

  const auto first_row = [&] { return tile.index * kRows + 16 * warp; };
  const BiasPatch<T, kKeys> bias(smem.patches[warp]);
  const auto has_patch = [&] { return Config::kPatched && !tile.is_clear(tile.key(steps - step)); };
  const auto fetch_bias = [&] {
    if (!has_patch()) return;
    cute::tma_store_wait<0>();
    __syncwarp();
    bias.fetch(schedule, tile.batch, tile.head, first_row(), tile.key(steps - step));
  };
  const auto start_scores = [&](int key_stage) {
    const Panels<kRows> a(first_stage(queries) + query_stage * LoadQ::kTileBytes +
                          group * kGroupRows * kPanelRowBytes);
    const Panels<kKeys> b(first_stage(keys) + key_stage * LoadKv::kTileBytes);
    cute::warpgroup_arrive();
    CUTE_UNROLL
    for (int i = 0; i < kWidth / 16; ++i) {
      wgmma<T, kOverColumns>(scores, a.columns(i), b.columns(i), i > 0);
    }
    cute::warpgroup_commit_batch();
  };
  const auto start_sums = [&](bool add) {
    const Panels<kKeys> b(first_stage(values) + values.wait() * LoadKv::kTileBytes);
    fence_operands(sums);
    fence_operands(weights);
    cute::warpgroup_arrive();
    CUTE_UNROLL
    for (int i = 0; i < kKeys / 16; ++i) {
      wgmma<T, kOverRows>(sums, &weights[4 * i], b.rows(i), add || i > 0);
    }
    cute::warpgroup_commit_batch();
  };
  const auto weigh_scores = [&] {
    fence_operands(scores);
    keys.release();
    if (step == steps - 1) queries.release();
    if (has_patch()) {
      bias.add_to(scores, schedule.scale);
    } else if (Config::kPatched) {
      scale_rows(scores, {schedule.scale, schedule.scale});
    }
    tile.template hide_scores<T>(schedule, scores, first_row(), tile.key(steps - step),
                                 bias_factor);
    softmax.weigh<true>(
        scores, Config::kPatched ? std::numbers::log2e_v<float> : schedule.log2_scale, decay);
    fence_operands(scores);
    ++step;
  };
  const auto finish_sums = [&] {
    cute::warpgroup_wait<0>();
    fence_operands(sums);
    fence_operands(weights);
    values.release();
  };
  const auto overlapped_step = [&](bool add) {
    fetch_bias();
    const int key_stage = keys.wait();
    turns.take();
    start_scores(key_stage);
    start_sums(add);
    turns.pass();
    cute::warpgroup_wait<1>();
    weigh_scores();
    finish_sums();
    round_weights<T>(scores, weights);
  };

  fetch_bias();
  start_scores(keys.wait());
  cute::warpgroup_wait<0>();
  weigh_scores();
  round_weights<T>(scores, weights);
  for (bool more = true; more;) {
    CUTE_NO_UNROLL
    while (step < steps) {  // NOLINT(bugprone-infinite-loop): overlapped_step advances it.
      overlapped_step(step > 1);
      scale_rows(sums, decay);
    }
    // The tile's last product runs beside the next tile's first scores.
    const int row = first_row();
    const int batch = tile.batch, head = tile.head;
    const bool add = steps > 1;
    const float factors[] = {normalizer_of(softmax.statistics(0).y),
                             normalizer_of(softmax.statistics(1).y)};
    std::uint8_t* const mark = tile.mark(schedule, row);
    tile.advance(schedule);
    more = tile.exists(schedule);
    if (more) {
      softmax = {};
      query_stage = queries.wait();
      step = 0;
      steps = tile.steps();
      overlapped_step(add);
    } else {
      start_sums(add);
      finish_sums();
    }
    store_rows<T>(store, smem.patches[warp], sums, factors, batch, head, row);
    if (mark != nullptr) {
      const bool finite = all_finite(sums);
      if (threadIdx.x % 32 == 0) *mark = !finite;
    }
  }
  cute::tma_store_wait<0>();
}

template <class Config, class T>
void run_half(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  using Load = cute::SM90_TMA_LOAD;
  constexpr int kRows = Config::kGroups * kGroupRows;
  const auto describe_keys = [](const Rows<const T>& array, const Extents& extents) {
    return describe_panels<Load, Config::kKeys, Config::kWidth, Config::kStages>(array, extents);
  };
  auto q = describe_panels<Load, kRows, Config::kWidth, Config::kQueryStages>(call.q, call.of_q());
  auto k = describe_keys(call.k, call.of_k());
  auto store =
      describe_panels<cute::SM90_TMA_STORE, 16, kPanelWidth>(call.output, call.of_output());
  const Schedule schedule(call, kRows, multiprocessors);
  const Grid grid = grid_with<HalfStorage<Config, decltype(q), decltype(k)>>(
      schedule.blocks, (Config::kGroups + 1) * kGroupThreads);
  KernelQueue(kName, stream)
      .launch(half_kernel<T, Config, decltype(q), decltype(k), decltype(store)>, grid, q, k,
              describe_keys(call.v, call.of_v()), store, schedule, 1 / call.scale);
}

}  // namespace warpsmith::detail::attention
