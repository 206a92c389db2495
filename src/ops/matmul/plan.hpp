// Chooses the kernel, tile, split and panels of a product, and lays out its scratch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cuda/cmath>

#include "ops/matmul/gemm.hpp"

namespace warpsmith::detail::products {

using cuda::ceil_div;
using cuda::round_up;

/// Of the tiles that are marked.
inline constexpr int kMarkedSide = 128;
/// One packed line must fit in a panel.
inline constexpr std::int64_t kMaxDepth = std::int64_t{1} << 27;
/// A total keeps a float for each strip of results.
inline constexpr std::int64_t kMaxStrips = std::int64_t{1} << 27;

/// A warp finishes its results in strips of this size.
inline constexpr int kStripRows = 16, kStripColumns = 32;
/// The sides of every tile of split operands, or of a triangle, divide this.
inline constexpr int kLargestTile = 256;

inline constexpr int kLargestCluster = 8;
inline constexpr int kShallowDepth = 32, kTallDepth = 256;

/// A thread of the thin kernel has a square of results with this side.
inline constexpr int kThinSide = 4;

enum class Kernel {
  thin,  ///< FP32 arithmetic, 4 x 4 for each team of lanes, from any operands in place.
  // A tile for each warp, from FP32 operands in place.
  plain_small,   ///< FP32 arithmetic, 16 x 32.
  plain_large,   ///< 32 x 64.
  direct_small,  ///< Split to TF32 in registers, 16 x 32.
  direct_large,  ///< 32 x 64.
  shallow,       ///< FP32 arithmetic, 64 x 128 for each block, with all of k at once.
  // A tile for each block or cluster, from FP32 operands that it splits to FP16 as it goes.
  online_narrow,  ///< wgmma, 128 x 64.
  online_square,  ///< 128 x 128.
  clustered,  ///< wgmma, 128 x `width` for each block or cluster, from 16-bit operands in place.
  // A tile for each block, from 16-bit operands or ones split to FP16 beforehand.
  portable,  ///< mma.sync, 128 x 128.
  narrow,    ///< wgmma, 128 x 64.
  square,    ///< 128 x 128.
  broad,     ///< 128 x 192, for 16-bit operands only, and no triangle.
  paired,    ///< 128 x 128 in pairs that share b, for split operands only.
  wide,      ///< 128 x 256 in such pairs, for 16-bit operands only.
  tall,      ///< 128 x 128, from whole rows of an FP32 a that each block splits for itself.
  int8,      ///< 128 x 128, from a split a and the exact bytes of b.
};

struct Gpu {
  int multiprocessors;
  bool wgmma;
  /// With wgmma: how many clusters of each size run at once, at a block for each multiprocessor.
  std::array<int, kLargestCluster + 1> clusters{};
};

/// The current device, as far as WARPSMITH_PORTABLE allows.
Gpu current_gpu(const char* op);

struct Tiling {
  Kernel kernel;
  /// The blocks, warps or lanes that share a tile's range of k.
  int splits = 1;
  int width = 0;  ///< Of the clustered kernel's tile.
};

struct Estimate {
  Tiling tiling;
  double time;  ///< In microseconds.
};

/// Whether every row in memory starts on a multiple of `run` elements of `bytes` each.
bool starts_on(const Operand& operand, int run, int bytes);

inline Operand output_of(const Gemm& product) {
  return {.data = product.c, .pitch = product.c_pitch, .batch = product.c_batch};
}

/// Whether the results and any extra have that format, in aligned runs of `columns`, and all
/// results count.
bool comes_in_runs(const Gemm& product, int columns, Format format = Format::f32);

/// Whether TMA and `cp.async` can read an operand of the product where it lies.
bool suits_tma(const Gemm& product, const Operand& operand);
/// Whether it must go through scratch before the tensor cores can read it.
bool must_pack(const Gemm& product, const Operand& operand, bool wgmma);
/// The packed lines of the product's depth that fit in a panel.
std::int64_t lines_that_fit(const Gemm& product);

Estimate choose_tiling(const Gemm& product, const Gpu& gpu);

/// A long k under few results is cut into chunks, which are multiplied as a batch and then added.
struct Chunks {
  /// The product of the whole chunks, or else of the rest of k, into dense FP32 matrices.
  Gemm part_of(const Gemm& whole, bool rest, void* partials) const;

  std::int64_t depth = 0;  ///< 0 if the product is better left whole.
  int count = 0;           ///< With the rest of k, if there is any.
  /// Of the whole product, either way.
  Estimate estimate;
};

Chunks choose_chunks(const Gemm& product, const Gpu& gpu);

struct Plan {
  Plan(const Gemm& product, const Tiling& tiling);

  bool in_place() const { return tiling.kernel < Kernel::portable; }

  Tiling tiling;
  /// Whether each operand goes through scratch, and the pitch there in 16-bit elements.
  bool packs_a = false, packs_b = false;
  std::int64_t packed_pitch = 0;
  /// The lines of each operand, and the matrices, that are multiplied at once.
  std::int64_t panel_m = 0, panel_n = 0, panel_matrices = 1;
  /// Whether tiles that need more range than FP16's are marked, for a second kernel.
  bool marks = false;
  /// Counters, when blocks share tiles, or else the marks.
  std::int64_t counters = 0;

  /// Offsets into scratch.
  std::size_t a = 0, b = 0, a_facts = 0, b_facts = 0, a_peaks = 0, b_peaks = 0;
  std::size_t partials = 0, arrivals = 0, totals = 0;
  std::size_t bytes = 0;
};

void run(const Gemm& product, const Plan& plan, void* scratch, cudaStream_t stream);

__host__ __device__ constexpr int bytes_of(Format format) { return format == Format::f32 ? 4 : 2; }

/// How far along k a step of 128 bytes goes. A split element takes two halves.
__host__ __device__ constexpr int step_depth(Format input) { return 128 / bytes_of(input); }

}  // namespace warpsmith::detail::products
