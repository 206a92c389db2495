// Convolution on tensor cores, as products with Toeplitz matrices of taps. A block owns a tile of
// the output and goes through the pieces of toeplitz_plan.hpp. For each it loads a patch of input
// and the taps, finds the range of both, and splits them into halves. A piece that halves cannot
// hold (NaN, infinity, or magnitudes far apart) stays in FP32 and is summed tap by tap.
#include <cuda/cmath>

#include "ops/conv/toeplitz_sums.cuh"
#include "warpsmith/detail/runtime.hpp"

namespace warpsmith::detail::conv {
namespace {

/// Splitting costs each factor its last bit, which only the rounding of a longer sum hides.
constexpr int kLeastTapsToSplit = 32;

struct Options {
  bool aligned;
  bool may_split;
  bool portable;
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

/// Makes each range that of the whole block. No thread returns until all have called it.
__device__ void join_ranges(Range& input, Range& taps) {
  alignas(16) __shared__ Range of_warps[kToeplitzThreads / 32][2];
  input = input.over_warp();
  taps = taps.over_warp();
  if (threadIdx.x % 32 == 0) {
    of_warps[threadIdx.x / 32][0] = input;
    of_warps[threadIdx.x / 32][1] = taps;
  }
  __syncthreads();
  // The compiler knows that a warp's reduction is uniform, and so are the branches that follow.
  const Range(&ranges)[2] = of_warps[threadIdx.x % (kToeplitzThreads / 32)];
  input = ranges[0].over_warp();
  taps = ranges[1].over_warp();
}

template <class P>
__global__ void __launch_bounds__(kToeplitzThreads, kBlocksPerMultiprocessor)
    toeplitz_kernel(const Convolution job, const ToeplitzPlan plan, const Options options) {
  __shared__ P patch;
#if __CUDA_ARCH__ >= 900
  if (plan.parts > 1) asm volatile("griddepcontrol.launch_dependents;");
#endif
  const Place tile = place_of_block<P>(job.size, plan);
  const int first = blockIdx.y * plan.pieces_per_part;
  Piece piece = piece_number<P>(first, plan);
  Sums sums = {};
#pragma unroll 1
  for (int left = min(plan.pieces_per_part, plan.pieces - first); left > 0; --left) {
    const Share<P> share(job, tile, piece, options.aligned);
    Range input = share.input_range();
    Range taps = share.tap_range();
    join_ranges(input, taps);  // Every warp is now done with the last patch.

    if ((input.all_zero() && taps.finite()) || (taps.all_zero() && input.finite())) {
      __syncthreads();
    } else if (options.may_split && splittable(input, taps)) {
      share.store_halves(patch, input.scale(), taps.scale());
      add_halves(sums, patch, piece, job.taps.height,
                 Range::power_of_two(input.excess() + taps.excess()), options.portable);
    } else {
      share.store_floats(patch);
      add_floats(sums, patch, piece, job.taps);
    }
    advance<P>(piece, plan);
  }
  store_sums<P>(sums, job, tile);
}

constexpr int kAddingThreads = 256;

__global__ void __launch_bounds__(kAddingThreads)
    add_parts_kernel(const float* partial, const int parts, const int count,
                     const Activation activation, float* y) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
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

struct Facts {
  int multiprocessors;
  bool chains;  ///< A kernel may be launched before the one that it waits for has ended.
};

Facts facts(const char* op) {
  static PerDevice<Facts> known;
  return known.get(op, [op](int device) {
    Facts found{};
    check_cuda(
        op, cudaDeviceGetAttribute(&found.multiprocessors, cudaDevAttrMultiProcessorCount, device));
    cudaFuncAttributes built{};
    check_cuda(op, cudaFuncGetAttributes(&built, add_parts_kernel));
    found.chains = built.ptxVersion >= 90 && !portable_forced();
    return found;
  });
}

void launch_tiles(const Call& call, const Convolution& job, const ToeplitzPlan& plan) {
  const auto kernel = plan.steps == 2   ? toeplitz_kernel<Patch<2>>
                      : plan.steps == 3 ? toeplitz_kernel<Patch<3>>
                                        : toeplitz_kernel<Patch<kFoldedSteps>>;
  const Options options{.aligned = rows_aligned(job.x, job.size.width),
                        .may_split = job.taps.count() >= kLeastTapsToSplit,
                        .portable = portable_forced()};
  kernel<<<dim3(plan.tiles, plan.parts), kToeplitzThreads, 0, call.stream>>>(job, plan, options);
  check_cuda(call.op, cudaGetLastError());
}

}  // namespace

void run_toeplitz(const Call& call, const Convolution& job) {
  const Facts device = facts(call.op);
  const ToeplitzPlan plan = plan_toeplitz(call.op, job.size, job.taps, device.multiprocessors);
  if (plan.parts == 1) return launch_tiles(call, job, plan);

  // All the parts fit on the GPU at once, so they are few enough to count in an int.
  const int count = static_cast<int>(job.size.count());
  const Scratch scratch(call.op, sizeof(float) * plan.parts * count, call.stream);
  auto* const partial = static_cast<float*>(scratch.data());
  launch_tiles(call, {job.x, job.filter, partial, job.size, job.taps}, plan);

  cudaLaunchAttribute chained{};
  chained.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  chained.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = cuda::ceil_div(count, kAddingThreads);
  config.blockDim = kAddingThreads;
  config.stream = call.stream;
  config.attrs = &chained;
  config.numAttrs = device.chains ? 1 : 0;
  check_cuda(call.op, cudaLaunchKernelEx(&config, add_parts_kernel, partial, plan.parts, count,
                                         job.activation, job.y));
}

}  // namespace warpsmith::detail::conv
