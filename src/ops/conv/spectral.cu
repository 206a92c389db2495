// Large filters, by Fourier transforms in FP64. One kernel transforms the lines of
// spectral_plan.hpp, a second convolves down the columns of the result, and a third transforms the
// lines back. The filter is real, so two lines travel together as one line of complex numbers.
//
// A transform spreads its rounding error evenly, whatever the size of each output. FP64 has 29 bits
// to spare for that, and spectral_doubts.cuh deals with outputs too small for even those.
#include "ops/common/ptx.cuh"
#include "ops/conv/spectral_doubts.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

/// Each warp sums up its share of the line.
__device__ void measure_filter(const float2 (&taps)[kRadix], const Batch& batch) {
  FilterFacts facts{0, {0, static_cast<std::int16_t>(blockIdx.x), 0}};
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const float magnitude = fabsf(taps[i].x);
    facts.weight += magnitude;
    if (magnitude > facts.largest.magnitude) {
      facts.largest.magnitude = magnitude;
      facts.largest.column = static_cast<std::int16_t>(i * kFourierThreads + threadIdx.x);
    }
  }
  facts.weight = warp_sum(facts.weight);
  if (has_largest(facts.largest.magnitude)) batch.filter[2 * blockIdx.x + threadIdx.x / 32] = facts;
}

/// Each warp writes its peak and its words of the masks, and makes zeros of NaN and infinity.
__device__ void measure_input(float2 (&elements)[kRadix], int pair, const Batch& batch) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto element = [&](int i) -> float& {
    return i < kRadix ? elements[i].x : elements[i - kRadix].y;
  };
  const auto peak_of_warp = [&] {
    float peak = 0;
#pragma unroll
    for (int i = 0; i < 2 * kRadix; ++i) peak = max_or_nan(peak, fabsf(element(i)));
    return warp_max(peak);
  };
  // Lanes 0 to 15 get the words of non-zero elements, and the others those of non-finite ones.
  unsigned word = 0;
  float peak = peak_of_warp();
  if (!isfinite(peak)) {
#pragma unroll
    for (int i = 0; i < 2 * kRadix; ++i) {
      const unsigned lanes = __ballot_sync(~0U, !isfinite(element(i)));
      if (lane == 2 * kRadix + i) word = lanes;
      if (!isfinite(element(i))) element(i) = 0;
    }
    peak = copysignf(peak_of_warp(), -1);
  }
#pragma unroll
  for (int i = 0; i < 2 * kRadix; ++i) {
    const unsigned lanes = __ballot_sync(~0U, element(i) != 0);
    if (lane == i) word = lanes;
  }
  LineMasks& masks = batch.masks[2 * pair + lane / kRadix % 2];
  (lane < 2 * kRadix ? masks.non_zero : masks.non_finite).words[lane % kRadix * 2 + warp] = word;
  if (lane == 0) batch.peaks[2 * pair + warp] = peak;
}

__global__ void __launch_bounds__(kFourierThreads)
    forward_kernel(const Lines lines, const Batch batch, const TileMarks redo) {
  __shared__ Fourier<1>::Room room;
  const int pair = static_cast<int>(blockIdx.x) - lines.plan.filter_lines;
  const Line real = pair < 0 ? lines.filter(blockIdx.x) : lines.input(batch.first + pair);
  const Line imaginary =
      pair < 0 ? Line<const float>{} : lines.input(batch.first + batch.pairs + pair);
  float2 loaded[kRadix];
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const int at = i * kFourierThreads + threadIdx.x;
    loaded[i] = {real[at], imaginary[at]};
  }
  const Fourier<1> fourier(room);
  if (batch.first == 0) {
#pragma unroll 1
    for (unsigned i = blockIdx.x * kFourierThreads + threadIdx.x; i < redo.tiles;
         i += gridDim.x * kFourierThreads) {
      redo.marks[i] = 0;
    }
  }
  pair < 0 ? measure_filter(loaded, batch) : measure_input(loaded, pair, batch);
  Points points;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) points[i] = {loaded[i].x, loaded[i].y};
  fourier.forward(points);

  Complex* const spectrum = batch.spectra + blockIdx.x * kPoints + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) spectrum[i * kFourierThreads] = points[i];
}

__global__ void __launch_bounds__(kFourierThreads, 12)
    backward_kernel(const __grid_constant__ Lines lines, const Batch batch, const TileMarks redo) {
  __shared__ Fourier<1>::Room room;
  const Fourier<1> fourier(room);
  const int first = batch.first + blockIdx.x;
  const Line<float> outputs[2] = {lines.output(first), lines.output(first + batch.pairs)};
  pdl_wait_then_trigger();
  Points points;
  const Complex* const spectrum = batch.products + blockIdx.x * kPoints + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) points[i] = spectrum[i * kFourierThreads];
  const Guard& guard = batch.guards[blockIdx.x / lines.plan.step];
  const double limit = guard.limit;
  const bool has_non_finite = guard.has_non_finite;
  fourier.backward(points);

  unsigned doubts = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      const int at = i * kFourierThreads + threadIdx.x;
      if (at >= outputs[half].end) continue;
      double sum = half == 0 ? points[i].re : points[i].im;
      if (!(fabs(sum) >= limit)) {
        doubts |= 1U << (half * kRadix + i);
        sum = __dadd_rn(sum, kRounder * limit) - kRounder * limit;
      }
      // Adding zero makes -0 into the +0 that a direct sum gives.
      outputs[half].data[at] = activate(lines.job.activation, static_cast<float>(sum) + 0.0F);
    }
  }
  if (__syncthreads_or(doubts) == 0 && !has_non_finite) return;
#pragma unroll 1
  for (int half = 0; half < 2; ++half, doubts >>= kRadix) {
    settle(lines, first + half * batch.pairs, doubts % (1U << kRadix), guard,
           batch.masks + 2 * blockIdx.x + half, redo, reinterpret_cast<Terms::Room&>(room));
  }
}

/// Compares times, counted in one product of a tile of the Toeplitz kernel on an H200.
bool pays(const char* op, const Convolution& job, const SpectralPlan& plan) {
  const double to_start = sums_columns_directly(plan, plan.lines / 2) ? 2500 : 4500;
  constexpr double kPerPair = 15;
  const ToeplitzPlan other = plan_whole_tiles(op, job);
  const double products = 0.5 * other.tiles * other.field_lines * other.chunks * other.steps;
  const double time = to_start + kPerPair * (0.5 * plan.lines + plan.filter_lines);
  // Many GPUs have far less than Hopper's one FP64 unit for two of FP32.
  return products > time && products > 0.5 * time * device_info(op).fp64_ratio;
}

}  // namespace

bool try_spectral(const Call& call, const Convolution& job) {
  const std::optional<SpectralPlan> plan = plan_spectral(job.size, job.taps);
  if (!plan || !pays(call.op, job, *plan)) return false;
  const KernelQueue queue(call.op, call.stream);
  // Batches of equal size. Ones small enough to stay in L2 lose more to their launches than they
  // gain.
  constexpr int kMostTiles = 32;
  const int all_pairs = cuda::ceil_div(plan->lines, 2);
  const int all_tiles = cuda::ceil_div(all_pairs, plan->step);
  const int batches = cuda::ceil_div(all_tiles, kMostTiles);
  const int most_pairs = std::min(all_pairs, plan->step * cuda::ceil_div(all_tiles, batches));
  const std::size_t inputs = most_pairs + plan->filter_lines - 1;
  const ToeplitzPlan tiling = plan_whole_tiles(call.op, job);
  Batch batch{};
  TileMarks redo{nullptr, tiling.tiles, tiling.tiles_across, tiling.steps == kFoldedSteps};
  // In order of alignment.
  const auto for_each_array = [&](auto f) {
    f(batch.spectra, (plan->filter_lines + inputs) * kPoints);
    f(batch.products, std::size_t{kPoints} * most_pairs);
    f(batch.masks, 2 * inputs);
    f(batch.filter, 2 * plan->filter_lines);
    f(batch.guards, kMostTiles);
    f(batch.peaks, 2 * inputs);
    f(redo.marks, redo.tiles);
  };
  std::size_t bytes = 0;
  for_each_array([&]<class T>(T*, std::size_t count) { bytes += count * sizeof(T); });
  const Scratch scratch = queue.scratch(bytes);
  void* next = scratch.data();
  for_each_array([&]<class T>(T*& array, std::size_t count) {
    array = static_cast<T*>(next);
    next = array + count;
  });

  const Lines lines{job, *plan};
  for (; batch.first < plan->lines; batch.first += 2 * batch.pairs) {
    batch.pairs = std::min(most_pairs, cuda::ceil_div(plan->lines - batch.first, 2));
    batch.tiles = cuda::ceil_div(batch.pairs, plan->step);
    queue.launch(forward_kernel, {batch.pairs + 2 * plan->filter_lines - 1, kFourierThreads}, lines,
                 batch, redo);
    convolve_columns(queue, *plan, batch);
    queue.launch_dependent(backward_kernel, {batch.pairs, kFourierThreads}, lines, batch, redo);
  }
  redo_marked_tiles(call, job, redo);
  return true;
}

}  // namespace warpsmith::detail::conv
