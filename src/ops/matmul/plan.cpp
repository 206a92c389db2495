#include "ops/matmul/plan.hpp"

#include <algorithm>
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
constexpr std::int64_t kThinLines = std::int64_t{1} << 29;
/// What a grid holds along y and z.
constexpr std::int64_t kGridSide = 65535;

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

}  // namespace

std::int64_t lines_that_fit(const Gemm& product) {
  return kPanelBytes / (round_up(product.k + 1, 64) * bytes_of(product.input));
}

bool starts_on(const Operand& operand, int run, int bytes) {
  return is_aligned(operand.data, run * bytes) &&
         (operand.pitch | operand.batch.inner | operand.batch.outer) % run == 0;
}

bool suits_tma(const Gemm& product, const Operand& operand) {
  const int bytes = bytes_of(product.input);
  return starts_on(operand, 16 / bytes, bytes) && operand.pitch > 0;
}

bool must_pack(const Gemm& product, const Operand& operand, bool wgmma) {
  return product.input == Format::f32 || product.triangle != Triangle::none ||
         !suits_tma(product, operand) || !(operand.k_major || wgmma);
}

bool comes_in_runs(const Gemm& product, int columns, Format format) {
  const Extra& extra = product.extra;
  return product.output == format && product.triangle == Triangle::none &&
         product.n % columns == 0 &&
         (product.total || starts_on(output_of(product), columns, bytes_of(format))) &&
         extra.step == 1 &&
         starts_on({.data = extra.data, .pitch = extra.pitch, .batch = extra.batch}, columns,
                   bytes_of(format));
}

Gemm Chunks::part_of(const Gemm& whole, bool rest, void* partials) const {
  const std::int64_t chunks = whole.k / depth, first = rest ? chunks : 0, size = whole.m * whole.n;
  const auto later = [](const void* data, std::int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a plan is also made for null pointers.
    return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(data) + bytes);
  };
  const auto cut = [&](Operand operand) {
    const std::int64_t stride = depth * (operand.k_major ? 1 : operand.pitch);
    operand.data = later(operand.data, first * stride * bytes_of(whole.input));
    operand.batch = {stride, operand.batch.inner};
    return operand;
  };
  return {.op = whole.op,
          .m = whole.m,
          .n = whole.n,
          .k = rest ? whole.k % depth : depth,
          .input = whole.input,
          .a = cut(whole.a),
          .b = cut(whole.b),
          .c = later(partials, first * size * sizeof(float)),
          .c_pitch = whole.n,
          .plain = whole.plain,
          .batch = {rest ? 1 : chunks, whole.batch.inner},
          .c_batch = {size, count * size}};
}

Plan::Plan(const Gemm& product, const Tiling& chosen) : tiling(chosen) {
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
    packs_a = must_pack(product, product.a, tiling.kernel != Kernel::portable);
    packs_b = must_pack(product, product.b, tiling.kernel != Kernel::portable);
    if (tiling.kernel == Kernel::tall) packs_a = false;
    if (tiling.kernel == Kernel::int8) packs_b = false;
    packed_pitch = ceil_div(product.k, step_depth(product.input)) * 64;
  }
  if (tiling.kernel == Kernel::thin) {  // Its threads, of which one side has 8 at most, fit an int.
    panel_m = std::min(product.m, kThinLines / tiling.splits);
    panel_n = std::min(product.n, kThinLines / tiling.splits);
    panel_matrices =
        INT32_MAX / (ceil_div(panel_m, kThinSide) * ceil_div(panel_n, kThinSide) * tiling.splits);
    return;
  }
  const std::int64_t most = in_place() ? kInPlacePanelLines : kPanelLines;
  const std::int64_t fitting = std::min(most, lines_that_fit(product));
  panel_m = panel_lines(product.m, packs_a ? fitting : most);
  panel_n = panel_lines(product.n, packs_b ? fitting : most);
  const std::int64_t rows = round_up(panel_m, kLargestTile),
                     columns = round_up(panel_n, kLargestTile);
  const std::int64_t side = std::max({rows, columns, std::int64_t{1}});
  const std::int64_t lines = std::max({packs_a * panel_m, packs_b * panel_n, std::int64_t{1}});
  panel_matrices = std::max<std::int64_t>(std::min({product.matrices(), kGridSide * 128 / side,
                                                    in_place() ? kGridSide : fitting / lines}),
                                          1);
  if (in_place()) return;

  if ((packs_a && panel_m > fitting) || (packs_b && panel_n > fitting)) {
    fail(product.op, ": the depth is ", product.k,
         ", but at most 2^23 is allowed when an operand has to be copied");
  }
  if (packs_a) a = take(panel_matrices * panel_m * packed_pitch * 2);
  if (packs_b) b = take(panel_matrices * panel_n * packed_pitch * 2);
  if (split && packs_a) {
    a_facts = take(panel_matrices * rows * sizeof(LineScale));
    a_peaks = take(panel_matrices * rows * sizeof(int));
  }
  if (split) {
    b_facts = take(panel_matrices * columns * sizeof(LineScale));
    b_peaks = take(panel_matrices * columns * sizeof(int));
  }
  // From about 350 us, beside which a launch that finds no mark does not show.
  const double terms = 1.0 * panel_matrices * panel_m * panel_n * product.k;
  if (tiling.kernel == Kernel::paired && terms >= 0x1p35) {
    marks = product.triangle == Triangle::none && product.b.scales == nullptr &&
            suits_tma(product, product.a) && suits_tma(product, product.b);
    // The room is there either way, as aligned operands must not need more scratch than others.
    const std::int64_t tiles = panel_matrices * (rows / kMarkedSide) * (columns / kMarkedSide);
    counters = marks ? tiles : 0;
    arrivals = take(tiles * 4);
  } else if (tiling.splits > 1) {
    const std::int64_t slabs = ceil_div(panel_m, kStripRows), width = round_up(panel_n, 128);
    counters = slabs * width / 64;
    arrivals = take(counters * 4);
    partials = take(slabs * kStripRows * width * tiling.splits * 4);
  }
}

}  // namespace warpsmith::detail::products
