#include "ops/matmul/plan.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "ops/matmul/panel.hpp"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::products {
namespace {

/// Two of these, the totals and the small arrays stay under 2 GiB.
constexpr std::int64_t kPanelBytes = std::int64_t{704} << 20;
/// Keeps a panel's count of tiles within an int.
constexpr std::int64_t kPanelLines = std::int64_t{1} << 21;
constexpr std::int64_t kInPlacePanelLines = std::int64_t{1} << 19;
/// Under this depth an FP32 sum rounds so seldom that splitting would double its error.
constexpr std::int64_t kLeastSplitDepth = 32;

/// What a tensor-core kernel costs. Times are in microseconds, fitted on an H100.
struct Costs {
  Kernel kernel;
  int rows, columns, blocks;  ///< Of a cluster's tile.
  double step[2];             ///< For 16-bit and for split operands.
  double tile;                ///< Storing a tile.
  double merge;               ///< Reading one more partial tile; 0 if the kernel cannot.
};

constexpr Costs kHopper[] = {{Kernel::wide, 256, 256, 2, {0.66, 1.15}, 2.0, 0},
                             {Kernel::square, 128, 128, 1, {INFINITY, 0.58}, 1.05, 0.9},
                             {Kernel::narrow, 128, 64, 1, {0.29, 0.35}, 0.5, 0.45}};
constexpr Costs kPortable[] = {{Kernel::portable, 128, 128, 1, {0.9, 1.2}, 2.0, 0.9}};
constexpr double kMergeLatency = 1.2;
constexpr double kBytesPerUs = 3e6;

struct Estimate {
  Tiling tiling;
  double time;
};

Estimate estimate(const Gemm& product, const Gpu& gpu, const Costs& costs, int splits) {
  const double step = costs.step[product.input == Format::f32];
  const double steps = ceil_div(ceil_div(product.k, step_depth(product.input)), splits);
  const double tiles = static_cast<double>(ceil_div(product.m, costs.rows)) *
                       static_cast<double>(ceil_div(product.n, costs.columns));
  const double waves = tiles * splits * costs.blocks / gpu.multiprocessors;
  const double longest = steps * step + costs.tile;
  double time = std::ceil(waves) * longest;
  if (product.triangle != Triangle::none) {
    // A sixth of the work, and what the tiles on the diagonal waste.
    const double share = 1.0 / 6 + costs.rows / (2.0 * product.k);
    // Tiles along a diagonal share little in L2, which pairs of blocks partly make up for.
    const double misses = costs.blocks > 1 ? 1 : 1.13;
    time = std::max(longest, waves * misses * (share * steps * step + costs.tile) + longest / 5);
  }
  if (splits > 1) time += kMergeLatency + splits * costs.merge;
  return {{costs.kernel, splits}, time};
}

Estimate best_tensor_kernel(const Gemm& product, const Gpu& gpu) {
  Estimate best{{}, INFINITY};
  for (const Costs& costs : gpu.wgmma ? std::span<const Costs>(kHopper) : kPortable) {
    const std::int64_t tiles = ceil_div(product.m, costs.rows) * ceil_div(product.n, costs.columns);
    const bool can_split = costs.merge > 0 && product.triangle == Triangle::none;
    const int most = can_split ? std::max<int>(gpu.multiprocessors / tiles, 1) : 1;
    for (int splits = 1; splits <= most; ++splits) {
      const Estimate next = estimate(product, gpu, costs, splits);
      if (next.time < best.time) best = next;
    }
  }
  return best;
}

/// What a kernel with a tile for each warp costs.
struct WarpCosts {
  Kernel kernel;
  int rows, columns;
  double depth;  ///< For one k, when a multiprocessor has one block.
  double tile;
};

constexpr WarpCosts kPlain[] = {{Kernel::plain_small, 16, 32, 0.073, 2.1},
                                {Kernel::plain_large, 32, 64, 0.14, 4.4}};
constexpr WarpCosts kDirect[] = {{Kernel::direct_small, 16, 32, 0.034, 2.2},
                                 {Kernel::direct_large, 32, 64, 0.073, 3.4}};

Estimate best_of(std::span<const WarpCosts> kernels, const Gemm& product, const Gpu& gpu) {
  Estimate best{{}, INFINITY};
  for (const WarpCosts& costs : kernels) {
    for (int splits = 1; splits <= kTileWarps; splits *= 2) {
      const double blocks = static_cast<double>(ceil_div(product.n, costs.columns)) *
                            ceil_div(product.m, costs.rows * kTileWarps / splits);
      const double depth = round_up(ceil_div(product.k, splits), 16);
      const double time =
          std::ceil(blocks / gpu.multiprocessors) * (depth * costs.depth + costs.tile);
      if (time < best.time) best = {{costs.kernel, splits}, time};
    }
  }
  return best;
}

/// What a kernel that splits as it goes costs.
struct OnlineCosts {
  Kernel kernel;
  int rows, columns;
  double step, tile;
};

constexpr OnlineCosts kOnline[] = {{Kernel::online_narrow, 128, 64, 0.53, 4.4},
                                   {Kernel::online_square, 128, 128, 0.79, 7.0}};

Estimate best_online(const Gemm& product, const Gpu& gpu) {
  Estimate best{{}, INFINITY};
  const std::int64_t steps = ceil_div(product.k, step_depth(Format::f32));
  for (const OnlineCosts& costs : kOnline) {
    const std::int64_t tiles = ceil_div(product.m, costs.rows) * ceil_div(product.n, costs.columns);
    for (int splits = 1; splits <= std::min<std::int64_t>(steps, kLargestCluster); ++splits) {
      if (tiles > gpu.clusters[splits]) continue;
      const double time = ceil_div(steps, splits) * costs.step + costs.tile;
      if (time < best.time) best = {{costs.kernel, splits}, time};
    }
  }
  return best;
}

bool starts_in_pieces(const Operand& operand) {
  return is_aligned(operand.data, 16) && operand.pitch % 4 == 0 && operand.pitch <= INT32_MAX;
}

bool can_read_rows(const Gemm& product) {
  return starts_in_pieces(product.a) && product.a.k_major && product.triangle == Triangle::none;
}

bool starts_in_pieces(const Gemm& product) {
  return can_read_rows(product) && starts_in_pieces(product.b);
}

/// Splitting takes an allocation, a launch and a pass over the lines, one to each team.
double splitting_time(std::int64_t lines, std::int64_t depth) {
  return 3.8 + std::max(8.0 * lines / kBytesPerUs, 0.002) * depth;
}

Estimate estimate_tall(const Gemm& product, const Gpu& gpu) {
  if (!gpu.wgmma || product.k > kTallDepth || !can_read_rows(product)) return {{}, INFINITY};
  constexpr double kStart = 2, kStep = 0.53, kTile = 0.7, kSplittingStep = 0.4;
  const double steps = ceil_div(product.k, step_depth(Format::f32));
  const double band = ceil_div(product.n, 128) * (steps * kStep + kTile) + steps * kSplittingStep;
  const double rounds = ceil_div(ceil_div(product.m, 128), gpu.multiprocessors);
  return {{Kernel::tall}, splitting_time(product.n, product.k) + kStart + rounds * band};
}

bool can_read_directly(const Gemm& product) {
  return starts_in_pieces(product) && product.k % 4 == 0 &&
         (product.b.k_major || product.n % 4 == 0);
}

/// Int8 is multiplied as it is, unless few tiles make it worth splitting it and sharing out k.
Tiling tiling_for_int8(const Gemm& product, const Gpu& gpu, const Estimate& tensor) {
  constexpr Costs kExact{Kernel::int8, 128, 128, 1, {INFINITY, 0.33}, 2.0, 0};
  if (!gpu.wgmma || product.b.group_size % 64 != 0 || !is_aligned(product.b.data, 16)) {
    return tensor.tiling;
  }
  const Estimate exact = estimate(product, gpu, kExact, 1);
  const double splitting = 5.0 * product.n * product.k / kBytesPerUs;
  const bool sharing_pays = tensor.tiling.splits > 1 && tensor.time + splitting < exact.time;
  return sharing_pays ? tensor.tiling : exact.tiling;
}

bool is_addressable(const Operand& operand) {
  return is_aligned(operand.data, 16) && operand.pitch % 8 == 0;
}

/// Equal panels, of whole tiles where they are that large.
std::int64_t panel_lines(std::int64_t lines, std::int64_t most) {
  if (lines <= most) return lines;
  const std::int64_t unit = most >= kLargestTile ? kLargestTile : kStripColumns;
  return round_up(ceil_div(lines, ceil_div(lines, std::max(most / unit, std::int64_t{1}) * unit)),
                  unit);
}

std::int64_t strips_of(const Gemm& product) {
  return ceil_div(product.m, kStripRows) * ceil_div(product.n, kStripColumns);
}

/// The lines of this depth that fit in a panel.
std::int64_t lines_that_fit(const Gemm& product) {
  return kPanelBytes / (round_up(product.k + 1, 64) * bytes_of(product.input));
}

}  // namespace

bool comes_in_runs(const Gemm& product, int columns) {
  const std::size_t bytes = columns * sizeof(float);
  return product.output == Format::f32 && product.triangle == Triangle::none &&
         product.n % columns == 0 && product.c_pitch % columns == 0 &&
         (product.total || is_aligned(product.c, bytes)) && is_aligned(product.bias, bytes) &&
         is_aligned(product.gate, bytes) && (product.bias == nullptr || product.gate == nullptr);
}

Tiling choose_tiling(const Gemm& product, const Gpu& gpu) {
  const Estimate plain = best_of(kPlain, product, gpu);
  if (product.m == 0 || product.n == 0 || product.k == 0) return plain.tiling;
  const Estimate tensor = best_tensor_kernel(product, gpu);
  if (product.input != Format::f32) return tensor.tiling;
  if (product.b.scales != nullptr) return tiling_for_int8(product, gpu, tensor);
  if (product.k <= kShallowDepth && can_read_directly(product) && comes_in_runs(product, 4)) {
    return {Kernel::shallow};
  }
  if (product.plain || product.k < kLeastSplitDepth) return plain.tiling;

  Estimate in_place = can_read_directly(product) ? best_of(kDirect, product, gpu) : plain;
  if (starts_in_pieces(product) && comes_in_runs(product, 4)) {
    const Estimate online = best_online(product, gpu);
    if (online.time < in_place.time) in_place = online;
  }
  if (lines_that_fit(product) < kStripColumns) return in_place.tiling;
  const Estimate packed{tensor.tiling,
                        tensor.time + splitting_time(product.m + product.n, product.k)};
  return std::ranges::min({packed, estimate_tall(product, gpu), in_place}, {}, &Estimate::time)
      .tiling;
}

Plan::Plan(const Gemm& product, const Tiling& chosen) : tiling(chosen) {
  if (product.k > kMaxDepth) {
    fail(product.op, ": the depth is ", product.k, ", but at most 2^27 is allowed");
  }
  const auto take = [this](std::int64_t count) {
    return std::exchange(bytes, bytes + round_up(count, 1024));
  };
  if (product.total) {
    if (strips_of(product) > kMaxStrips) {
      fail(product.op, ": the product is ", product.m, " x ", product.n,
           ", but at most 2^27 blocks of 16 x 32 can be summed");
    }
    totals = take(strips_of(product) * 4);
  }
  const bool split = product.input == Format::f32;
  if (!in_place()) {
    const bool always = split || product.triangle != Triangle::none;
    const bool transposes = tiling.kernel != Kernel::portable;
    packs_a = always || !is_addressable(product.a) || !product.a.k_major;
    packs_b = always || !is_addressable(product.b) || !(product.b.k_major || transposes);
    if (tiling.kernel == Kernel::tall) packs_a = false;
    if (tiling.kernel == Kernel::int8) packs_b = false;
    packed_pitch = ceil_div(product.k, step_depth(product.input)) * 64;
  }
  const std::int64_t most = in_place() ? kInPlacePanelLines : kPanelLines;
  const std::int64_t fitting = std::min(most, lines_that_fit(product));
  panel_m = panel_lines(product.m, packs_a ? fitting : most);
  panel_n = panel_lines(product.n, packs_b ? fitting : most);
  if (in_place()) return;

  if ((packs_a && panel_m > fitting) || (packs_b && panel_n > fitting)) {
    fail(product.op, ": the depth is ", product.k,
         ", but at most 2^23 is allowed when an operand has to be copied");
  }
  if (packs_a) a = take(panel_m * packed_pitch * 2);
  if (packs_b) b = take(panel_n * packed_pitch * 2);
  if (split) {
    if (packs_a) a_facts = take(round_up(panel_m, kLargestTile) * sizeof(LineFacts));
    b_facts = take(round_up(panel_n, kLargestTile) * sizeof(LineFacts));
  }
  if (tiling.splits > 1) {
    const std::int64_t slabs = ceil_div(panel_m, kStripRows), width = round_up(panel_n, 128);
    counters = slabs * width / 64;
    arrivals = take(counters * 4);
    partials = take(slabs * kStripRows * width * tiling.splits * 4);
  }
}

}  // namespace warpsmith::detail::products
