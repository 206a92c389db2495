// Convolution on tensor cores, as products with Toeplitz matrices of taps. A block owns a tile of
// the output and goes through the pieces of toeplitz_plan.hpp. For each it loads a patch of input
// and the taps, and takes them through the passes of passes.cuh.
#include <cuda/cmath>

#include "ops/conv/toeplitz_sums.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

/// Splitting costs each factor its last bit, which only the rounding of a longer sum hides.
constexpr int kLeastTapsToSplit = 32;

struct Options {
  bool aligned;
  bool may_split;
  const std::uint8_t* marks;  ///< Of a TileMarks, or null for all tiles.
};

template <class P>
__device__ Place place_of_block(const Box<std::int64_t>& size, const ToeplitzPlan& plan) {
  Box<std::int64_t> at{0, 0, std::int64_t{blockIdx.x} * kTileSide * kTileSide};
  if constexpr (!P::kFolded) {
    const unsigned band = blockIdx.x / plan.tiles_across;
    const unsigned plane = band / plan.tiles_down;
    at = {plane, std::int64_t{band - plane * plan.tiles_down} * kTileSide,
          std::int64_t{blockIdx.x - band * plan.tiles_across} * kTileSide};
  }
  const auto near = [](std::int64_t distance) {
    return static_cast<int>(distance < kMaxTaps ? distance : kMaxTaps);
  };
  return {
      (at.depth * size.height + at.height) * size.width + at.width,
      {near(at.depth), near(at.height), near(at.width)},
      {near(size.depth - at.depth), near(size.height - at.height), near(size.width - at.width)}};
}

/// Pieces are numbered down the field, then across it, then through its planes.
template <class P>
__device__ Piece piece_number(unsigned index, const ToeplitzPlan& plan) {
  if (index == 0) return {0, 0, -plan.shift, plan.lines};
  const unsigned strip = P::kFolded ? 0 : index / plan.bands;
  const int top = (index - strip * plan.bands) * plan.lines;
  return {static_cast<int>(strip / plan.chunks), top,
          static_cast<int>(strip % plan.chunks) * P::kSteps * kCell - plan.shift,
          min(plan.lines, plan.field_lines - top)};
}

/// As piece_number for the next index, without its divisions.
template <class P>
__device__ void advance(Piece& piece, const ToeplitzPlan& plan) {
  piece.top += plan.lines;
  if (!P::kFolded && piece.top >= plan.field_lines) {
    piece.top = 0;
    piece.left += P::kSteps * kCell;
    if (piece.left + plan.shift == plan.chunks * P::kSteps * kCell) {
      piece.left = -plan.shift;
      ++piece.plane;
    }
  }
  piece.lines = min(plan.lines, plan.field_lines - piece.top);
}

/// Part blockIdx.y of a tile goes to that copy of the output.
template <class P>
__device__ void store_sums(Sums& sums, const Convolution& job, const Place& tile) {
  if (job.activation != Activation::none) {
#pragma unroll
    for (auto& quad : sums) {
#pragma unroll
      for (float& sum : quad) sum = activate(job.activation, sum);
    }
  }
  const Box<std::int64_t>& size = job.size;
  const std::int64_t pitch = P::kFolded ? kTileSide : size.width;
  const int column = first_cell() * kCell + cell_column();
  float* const y = job.y + blockIdx.y * size.depth * size.height * size.width + tile.first +
                   cell_line() * pitch + column;
  const int columns = tile.after.width - column;
  const int lines = tile.after.height - cell_line();
#pragma unroll
  for (int down = 0; down < kCellsDown; ++down) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int line = down * kCell + i / 2, across = i % 2 * kCell;
      const bool exists = P::kFolded ? (cell_line() + line) * kTileSide + across < columns
                                     : line < lines && across < columns;
      if (exists) y[line * pitch + across] = sums[down][i];
    }
  }
}

/// kPortable has kernels of its own, as one with both kinds of product would spill registers.
template <class P, bool kPortable>
__global__ void __launch_bounds__(kToeplitzThreads, kBlocksPerMultiprocessor)
    toeplitz_kernel(const Convolution job, const ToeplitzPlan plan, const Options options) {
  __shared__ P patch;
  if (plan.parts > 1 || options.marks != nullptr) pdl_wait_then_trigger();
  if (options.marks != nullptr && options.marks[blockIdx.x] == 0) return;
  const Place tile = place_of_block<P>(job.size, plan);
  const int first = blockIdx.y * plan.pieces_per_part;
  Piece piece = piece_number<P>(first, plan);
  Sums sums = {};
  Passes<kToeplitzThreads> passes;
#pragma unroll 1
  for (int left = min(plan.pieces_per_part, plan.pieces - first); left > 0;) {
    Share<P> share(job, tile, piece, options.aligned);
    if (options.may_split) {
      passes.run(share.quads, share.taps, [&]<class Kind>(Kind input, Kind taps, float unscale) {
        share.store_parts(patch, input, taps);
        add_parts<Kind, kPortable>(sums, patch, piece, job.taps.height, unscale);
      });
      if (!passes.done()) continue;
      passes = {};
    } else {
      __syncthreads();
      share.store_floats(patch);
      add_floats(sums, patch, piece, job.taps);
    }
    advance<P>(piece, plan);
    --left;
  }
  store_sums<P>(sums, job, tile);
}

constexpr int kAddingThreads = 256;

__global__ void __launch_bounds__(kAddingThreads)
    add_parts_kernel(const float* partial, const int parts, const int count,
                     const Activation activation, float* y) {
  pdl_wait_then_trigger();
  const int i = blockIdx.x * kAddingThreads + threadIdx.x;
  if (i >= count) return;
  float terms[kMostParts];
#pragma unroll
  for (int part = 0; part < kMostParts; ++part)
    terms[part] = part < parts ? partial[part * count + i] : 0;
  float sum = 0;
#pragma unroll
  for (const float term : terms) sum += term;
  y[i] = activate(activation, sum);
}

template <int kSteps>
auto kernel_of() {
  return portable_forced() ? toeplitz_kernel<Patch<kSteps>, true>
                           : toeplitz_kernel<Patch<kSteps>, false>;
}

auto kernel_for(const ToeplitzPlan& plan) {
  return plan.steps == 2   ? kernel_of<2>()
         : plan.steps == 3 ? kernel_of<3>()
                           : kernel_of<kFoldedSteps>();
}

Options options_for(const Convolution& job, const std::uint8_t* marks = nullptr) {
  return {.aligned = rows_aligned(job.x, job.size.width),
          .may_split = job.taps.count() >= kLeastTapsToSplit,
          .marks = marks};
}

}  // namespace

void run_toeplitz(const Call& call, const Convolution& job) {
  const KernelQueue queue(call.op, call.stream);
  const ToeplitzPlan plan = plan_toeplitz(call.op, job.size, job.taps, queue.multiprocessors());
  const Grid grid{{plan.tiles, plan.parts}, kToeplitzThreads};
  if (plan.parts == 1) return queue.launch(kernel_for(plan), grid, job, plan, options_for(job));

  // All the parts fit on the GPU at once, so they are few enough to count in an int.
  const int count = static_cast<int>(job.size.count());
  const Scratch scratch = queue.scratch(sizeof(float) * plan.parts * count);
  auto* const partial = static_cast<float*>(scratch.data());
  queue.launch(kernel_for(plan), grid, Convolution{job.x, job.filter, partial, job.size, job.taps},
               plan, options_for(job));
  queue.launch_dependent(add_parts_kernel, {cuda::ceil_div(count, kAddingThreads), kAddingThreads},
                         partial, plan.parts, count, job.activation, job.y);
}

void redo_marked_tiles(const Call& call, const Convolution& job, const TileMarks& marks) {
  const KernelQueue queue(call.op, call.stream);
  const ToeplitzPlan plan = plan_whole_tiles(call.op, job);
  queue.launch_dependent(kernel_for(plan), {plan.tiles, kToeplitzThreads}, job, plan,
                         options_for(job, marks.marks));
}

}  // namespace warpsmith::detail::conv
