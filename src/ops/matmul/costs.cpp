// Estimates what each kernel would take for a product, and picks the quickest. Times are in
// microseconds, fitted to some 2,000 random shapes on an H200, with the memory rate of an H100.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "ops/matmul/panel.hpp"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::products {
namespace {

/// Under this depth an FP32 sum rounds so seldom that splitting would double its error.
constexpr std::int64_t kLeastSplitDepth = 32;
constexpr double kBytesPerUs = 2.8e6;
/// From the end of one kernel to the first results of the next.
constexpr double kLaunch = 2.5;
constexpr Estimate kNever{{}, INFINITY};

Estimate quickest(std::initializer_list<Estimate> estimates) {
  return std::ranges::min(estimates, {}, &Estimate::time);
}

double tiles_of(const Gemm& product, std::int64_t rows, std::int64_t columns) {
  return static_cast<double>(product.matrices()) * ceil_div(product.m, rows) *
         ceil_div(product.n, columns);
}

/// Reading the operands and writing the results once.
double memory_time(const Gemm& product) {
  const double m = product.m, n = product.n;
  return product.matrices() *
         ((m + n) * product.k * bytes_of(product.input) + m * n * bytes_of(product.output)) /
         kBytesPerUs;
}

/// For a kernel that reads 16-bit operands or ones that were split beforehand.
struct Costs {
  Kernel kernel;
  int rows, columns, blocks;  ///< Of a cluster's tile.
  double step[2];             ///< For 16-bit and for split operands.
  double tile[2];             ///< Storing a tile.
  double merge;               ///< Reading one more partial tile; 0 if the kernel cannot.
};

constexpr Costs kHopper[] = {{Kernel::wide, 256, 256, 2, {0.61, INFINITY}, {3.6, 0}, 0},
                             {Kernel::paired, 256, 128, 2, {INFINITY, 0.46}, {0, 3.2}, 0},
                             {Kernel::broad, 128, 192, 1, {0.48, INFINITY}, {3.0, 0}, 0},
                             {Kernel::square, 128, 128, 1, {0.345, 0.47}, {1.9, 3.3}, 0.5},
                             {Kernel::narrow, 128, 64, 1, {0.24, 0.3}, {1.2, 2.1}, 0.25}};
constexpr Costs kPortable[] = {{Kernel::portable, 128, 128, 1, {0.9, 1.2}, {3.2, 3.2}, 0.9}};
constexpr double kMergeLatency = 0.8;

/// Results that cannot be stored in runs take about twice as long.
double storing_time(const Gemm& product, double tile) {
  return product.n % 4 == 0 ? tile : 2 * tile;
}

/// Where a step of 16-bit operands in place straddles two lines of L2, its rate sets the time,
/// unless a pair of blocks shares b.
double straddling(const Gemm& product, int blocks) {
  const auto straddles = [&](const Operand& operand) {
    return !must_pack(product, operand, true) && operand.pitch % 64 != 0;
  };
  if (!straddles(product.a) && !straddles(product.b)) return 1;
  return blocks > 1 ? 1.1 : 1.3;
}

Estimate estimate(const Gemm& product, const Gpu& gpu, const Costs& costs, int splits) {
  const double step = costs.step[product.input == Format::f32] * straddling(product, costs.blocks);
  const double steps = ceil_div(ceil_div(product.k, step_depth(product.input)), splits);
  const double waves =
      tiles_of(product, costs.rows, costs.columns) * splits * costs.blocks / gpu.multiprocessors;
  const double tile = storing_time(product, costs.tile[product.input == Format::f32]),
               longest = steps * step + tile;
  double time = std::ceil(waves) * longest;
  if (product.triangle != Triangle::none) {
    // A sixth of the work, and what the tiles on the diagonal waste.
    const double share = 1.0 / 6 + costs.rows / (2.0 * product.k);
    // Tiles along a diagonal share little in L2, which pairs of blocks partly make up for.
    const double misses = costs.blocks > 1 ? 1 : 1.13;
    time = std::max(longest, waves * misses * (share * steps * step + tile) + longest / 5);
  }
  if (splits > 1) time += kMergeLatency + splits * costs.merge;
  return {{costs.kernel, splits}, kLaunch + time};
}

Estimate best_tensor_kernel(const Gemm& product, const Gpu& gpu) {
  Estimate best = kNever;
  for (const Costs& costs : gpu.wgmma ? std::span<const Costs>(kHopper) : kPortable) {
    if (costs.kernel == Kernel::broad && product.triangle != Triangle::none) continue;
    const bool can_split =
        costs.merge > 0 && product.triangle == Triangle::none && product.matrices() == 1;
    const double filling = gpu.multiprocessors / tiles_of(product, costs.rows, costs.columns);
    const int most = std::min<double>(filling, ceil_div(product.k, step_depth(product.input)));
    for (int splits = 1; splits == 1 || (can_split && splits <= most); ++splits) {
      best = quickest({best, estimate(product, gpu, costs, splits)});
    }
  }
  return best;
}

/// For a kernel with a tile for each warp.
struct WarpCosts {
  Kernel kernel;
  int rows, columns;
  double depth;  ///< For one k, when a multiprocessor has one block.
  double tile;
};

constexpr WarpCosts kPlain[] = {{Kernel::plain_small, 16, 32, 0.064, 2.8},
                                {Kernel::plain_large, 32, 64, 0.173, 2.4}};
constexpr WarpCosts kDirect[] = {{Kernel::direct_small, 16, 32, 0.0314, 2.3},
                                 {Kernel::direct_large, 32, 64, 0.0855, 2.9}};

Estimate best_of(std::span<const WarpCosts> kernels, const Gemm& product, const Gpu& gpu) {
  Estimate best = kNever;
  for (const WarpCosts& costs : kernels) {
    for (int splits = 1; splits <= kTileWarps; splits *= 2) {
      const double blocks = tiles_of(product, costs.rows * kTileWarps / splits, costs.columns);
      const double depth = round_up(ceil_div(product.k, splits), 16);
      const double rounds = std::ceil(blocks / gpu.multiprocessors);
      const double time = rounds * (depth * costs.depth + costs.tile);
      best = quickest({best, {{costs.kernel, splits}, 1.2 + time}});
    }
  }
  best.time = std::max(best.time, memory_time(product));
  return best;
}

/// For a kernel that splits as it goes.
struct OnlineCosts {
  Kernel kernel;
  int rows, columns;
  double step;
  double tile, later_tile;  ///< In the first wave, and in each after it.
};

constexpr OnlineCosts kOnline[] = {{Kernel::online_narrow, 128, 64, 0.7, 5.2, 4.6},
                                   {Kernel::online_square, 128, 128, 1.12, 6.5, 2.8}};

Estimate best_online(const Gemm& product, const Gpu& gpu) {
  if (!gpu.wgmma || product.triangle != Triangle::none || !suits_tma(product, product.a) ||
      !suits_tma(product, product.b) || !comes_in_runs(product, 4)) {
    return kNever;
  }
  Estimate best = kNever;
  const std::int64_t steps = ceil_div(product.k, step_depth(Format::f32));
  for (const OnlineCosts& costs : kOnline) {
    const double tiles = tiles_of(product, costs.rows, costs.columns);
    for (int splits = 1; splits <= std::min<std::int64_t>(steps, kLargestCluster); ++splits) {
      if (splits > 1 && tiles > gpu.clusters[splits]) continue;
      // One long sum is more accurate in the kernels of leading_bits.cuh, and hardly slower.
      if (splits == 1 && steps > 64 && product.matrices() == 1) continue;
      const double waves = std::ceil(tiles / gpu.clusters[splits]);
      const double time = waves * ceil_div(steps, splits) * costs.step + costs.tile +
                          (waves - 1) * costs.later_tile;
      best = quickest({best, {{costs.kernel, splits}, time}});
    }
  }
  return best;
}

Estimate best_clustered(const Gemm& product, const Gpu& gpu) {
  if (!gpu.wgmma || !product.a.k_major || !suits_tma(product, product.a) ||
      !suits_tma(product, product.b) || !comes_in_runs(product, 4, product.input)) {
    return kNever;
  }
  Estimate best = kNever;
  const std::int64_t steps = ceil_div(product.k, step_depth(product.input));
  for (const int width : {64, 128, 192, 256}) {
    const double tiles = tiles_of(product, 128, width);
    const double step = std::max(0.19, 0.0026 * width) * straddling(product, 1),
                 tile = 3 + 0.018 * width;
    for (int splits = 1; splits <= std::min<std::int64_t>(steps, kLargestCluster); ++splits) {
      if (splits > 1 && tiles > gpu.clusters[splits]) continue;
      const double time =
          std::ceil(tiles / gpu.clusters[splits]) * (ceil_div(steps, splits) * step + tile);
      best = quickest({best, {{Kernel::clustered, splits, width}, time}});
    }
  }
  best.time = std::max(best.time, memory_time(product));
  return best;
}

/// Packing takes an allocation, a launch and a pass over the lines. A team goes along each, and is
/// smaller where the lines do not run along memory.
double packing_time(const Gemm& product, double lines) {
  const bool along = product.a.k_major && product.b.k_major;
  const double bytes_per_us = along ? 3.1e6 : 2.5e6, walk = along ? 0.0007 : 0.003;
  return 4.5 + (2 * bytes_of(product.input) * lines / bytes_per_us + walk) * product.k;
}

Estimate estimate_tall(const Gemm& product, const Gpu& gpu) {
  if (!gpu.wgmma || product.k > kTallDepth || product.matrices() > 1 || !product.a.k_major ||
      !suits_tma(product, product.a) || product.triangle != Triangle::none) {
    return kNever;
  }
  constexpr double kStep = 0.4, kTile = 2.7, kSplittingStep = 0.58;
  const double steps = ceil_div(product.k, step_depth(Format::f32));
  const double band = ceil_div(product.n, 128) * (steps * kStep + storing_time(product, kTile)) +
                      steps * kSplittingStep;
  const double rounds = ceil_div(ceil_div(product.m, 128), gpu.multiprocessors);
  return {{Kernel::tall},
          packing_time(product, product.n) + std::max(rounds * band, memory_time(product))};
}

/// A lane reads 8 values for 16 terms, so this suits only products with a short side.
Estimate estimate_thin(const Gemm& product, const Gpu& gpu) {
  if (product.total || product.triangle != Triangle::none || product.b.scales != nullptr ||
      (product.output != Format::f32 && product.output != product.input) ||
      std::min(product.m, product.n) > 32) {
    return kNever;
  }
  const double teams = tiles_of(product, kThinSide, kThinSide);
  const double resident = 1024.0 * gpu.multiprocessors;
  // Lanes share k to fill the GPU, and to read whole sectors along k.
  const bool along_k = (product.m >= product.n ? product.a : product.b).k_major;
  const double wanted = std::max(resident / teams, along_k ? product.k / 16.0 : 1);
  const int splits =
      std::bit_floor<unsigned>(std::clamp(std::min<double>(wanted, product.k), 1.0, 32.0));
  const double depth = ceil_div(product.k, splits);
  const double lanes = teams * splits / gpu.multiprocessors;
  constexpr double kLatency = 0.32, kTerms = 7e-4, kTeam = 4e-4;
  // Lanes that share k across rows of memory each read a sector of their own.
  const double terms = kTerms * (along_k ? 1 : 1 + splits / 26.0);
  const double time = depth * kLatency + lanes * (depth * terms + kTeam);
  return {{Kernel::thin, splits}, 2.4 + std::max(time, 1.5 * memory_time(product))};
}

bool can_read_directly(const Gemm& product) {
  const auto in_pieces = [](const Operand& operand) {
    return starts_on(operand, 4, sizeof(float)) && operand.pitch <= INT32_MAX;
  };
  return in_pieces(product.a) && in_pieces(product.b) && product.a.k_major &&
         product.triangle == Triangle::none && product.k % 4 == 0 &&
         (product.b.k_major || product.n % 4 == 0);
}

Estimate estimate_shallow(const Gemm& product, const Gpu& gpu) {
  if (product.k > kShallowDepth || !can_read_directly(product) || !comes_in_runs(product, 4)) {
    return kNever;
  }
  const double rounds = std::ceil(tiles_of(product, 64, 128) / gpu.multiprocessors);
  return {{Kernel::shallow},
          1.8 + std::max(rounds * (0.93 + 0.059 * product.k), memory_time(product))};
}

/// Int8 is multiplied as it is, unless few tiles make it worth splitting it and sharing out k.
Estimate estimate_int8(const Gemm& product, const Gpu& gpu, const Estimate& tensor) {
  constexpr Costs kExact{Kernel::int8, 128, 128, 1, {INFINITY, 0.33}, {0, 4.0}, 0};
  if (!gpu.wgmma || product.b.group_size % 64 != 0 || !is_aligned(product.b.data, 16)) {
    return tensor;
  }
  const Estimate exact = estimate(product, gpu, kExact, 1);
  const double splitting = 5.0 * product.n * product.k / kBytesPerUs;
  return tensor.tiling.splits > 1 && tensor.time + splitting < exact.time ? tensor : exact;
}

Estimate estimate_packed(const Gemm& product, const Gpu& gpu) {
  Estimate packed = best_tensor_kernel(product, gpu);
  const double lines = static_cast<double>(product.matrices()) *
                       (must_pack(product, product.a, gpu.wgmma) * product.m +
                        must_pack(product, product.b, gpu.wgmma) * product.n);
  if (product.triangle == Triangle::none) packed.time = std::max(packed.time, memory_time(product));
  if (lines == 0) return packed;
  if (lines_that_fit(product) < kStripColumns) packed.time = INFINITY;
  packed.time += packing_time(product, lines);
  return packed;
}

}  // namespace

Estimate choose_tiling(const Gemm& product, const Gpu& gpu) {
  const Estimate plain = best_of(kPlain, product, gpu);
  if (product.m == 0 || product.n == 0 || product.k == 0 || product.matrices() == 0) {
    return {plain.tiling, 0};
  }
  if (product.b.scales != nullptr) {
    return estimate_int8(product, gpu, best_tensor_kernel(product, gpu));
  }
  const Estimate thin = estimate_thin(product, gpu);
  if (product.input != Format::f32) {
    const Estimate packed = estimate_packed(product, gpu);
    // Where memory sets the time of both, the clustered kernel comes nearer to it.
    const Estimate best = quickest({best_clustered(product, gpu), packed, thin});
    return std::isinf(best.time) ? packed : best;  // Its plan then states the limit.
  }
  const Estimate unsplit = quickest({estimate_shallow(product, gpu), plain, thin});
  if (product.plain || product.k < kLeastSplitDepth) return unsplit;
  Estimate online = best_online(product, gpu);
  online.time = std::max(online.time, memory_time(product));
  return quickest({unsplit, estimate_packed(product, gpu), estimate_tall(product, gpu), online,
                   can_read_directly(product) ? best_of(kDirect, product, gpu) : kNever});
}

Chunks choose_chunks(const Gemm& product, const Gpu& gpu) {
  constexpr std::int64_t kLeastChunk = 256, kMostPartials = 1 << 24;
  Chunks best{.estimate = choose_tiling(product, gpu)};
  if (product.k < 4 * kLeastChunk || product.total || product.triangle != Triangle::none ||
      product.b.scales != nullptr || product.batch.outer > 1 || best.estimate.time < 3 * kLaunch) {
    return best;
  }
  const double results = tiles_of(product, 1, 1);
  // Enough chunks to fill the GPU with square tiles, with narrow ones, with warps, or with lanes.
  for (const double filling :
       {1 / tiles_of(product, 128, 128), 1 / tiles_of(product, 128, 64),
        2 / tiles_of(product, 32, 64), 32 / tiles_of(product, kThinSide, kThinSide)}) {
    const auto wanted = static_cast<std::int64_t>(std::min(
        {filling * gpu.multiprocessors, kMostPartials / results, 1.0 * product.k / kLeastChunk}));
    if (wanted < 2) continue;
    for (const std::int64_t count :
         {wanted, std::int64_t{1} << (std::bit_width<unsigned>(wanted) - 1)}) {
      Chunks next{product.k / count / 64 * 64};
      next.count = ceil_div(product.k, next.depth);
      next.estimate = choose_tiling(next.part_of(product, false, nullptr), gpu);
      next.estimate.time +=
          2 * kLaunch + 8 * next.count * results / kBytesPerUs + 0.004 * next.count;
      if (product.k % next.depth != 0) {
        next.estimate.time += choose_tiling(next.part_of(product, true, nullptr), gpu).time;
      }
      if (next.estimate.time < best.estimate.time) best = next;
    }
  }
  return best;
}

}  // namespace warpsmith::detail::products
