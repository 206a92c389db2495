// Large filters, by Fourier transforms in FP64. One kernel transforms the lines of
// spectral_plan.hpp, a second convolves down the columns of the result, and a third transforms the
// lines back. The filter is real, so two lines travel together as one line of complex numbers.
//
// A transform spreads its rounding error evenly, whatever the size of each output. FP64 has 29 bits
// to spare for that, and an output too small for even those is summed directly.
#include "ops/conv/spectral_batch.cuh"
#include "ops/conv/spectral_lines.cuh"
#include "ops/conv/toeplitz_plan.hpp"
#include "ops/device_attribute.hpp"

namespace warpsmith::detail::conv {
namespace {

__global__ void __launch_bounds__(kFourierThreads)
    forward_kernel(const Lines lines, const Batch batch) {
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
  Points points;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) points[i] = {loaded[i].x, loaded[i].y};
  if (pair < 0) {
    double weight = 0;
#pragma unroll
    for (const Complex& point : points) weight += fabs(point.re);
    weight = block_sum(weight);
    if (threadIdx.x == 0) batch.weights[blockIdx.x] = weight;
  } else {
    __shared__ uint2 of_second_warp;
    float2 peak = {};
#pragma unroll
    for (const float2& value : loaded) {
      peak = {max_or_nan(peak.x, fabsf(value.x)), max_or_nan(peak.y, fabsf(value.y))};
    }
    // As bits, magnitudes order like unsigned numbers, with NaN above them all.
    const uint2 bits = {__reduce_max_sync(~0U, __float_as_uint(peak.x)),
                        __reduce_max_sync(~0U, __float_as_uint(peak.y))};
    if (threadIdx.x == 32) of_second_warp = bits;
    __syncthreads();
    if (threadIdx.x == 0) {
      batch.peaks[2 * pair] = __uint_as_float(max(bits.x, of_second_warp.x));
      batch.peaks[2 * pair + 1] = __uint_as_float(max(bits.y, of_second_warp.y));
    }
  }
  fourier.forward(points);

  Complex* const spectrum = batch.spectra + blockIdx.x * kPoints + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) spectrum[i * kFourierThreads] = points[i];
}

__global__ void __launch_bounds__(kFourierThreads, 12)
    backward_kernel(const __grid_constant__ Lines lines, const Batch batch) {
  __shared__ Fourier<1>::Room room;
  const Fourier<1> fourier(room);
  const int first = batch.first + blockIdx.x;
  const Line<float> outputs[2] = {lines.output(first), lines.output(first + batch.pairs)};
  await_spectra();
  Points points;
  const Complex* const spectrum = batch.products + blockIdx.x * kPoints + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) points[i] = spectrum[i * kFourierThreads];
  const double limit = batch.limits[blockIdx.x / lines.plan.step];
  fourier.backward(points);

  unsigned doubts = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      const int at = i * kFourierThreads + threadIdx.x;
      if (at >= outputs[half].end) continue;
      const double sum = half == 0 ? points[i].re : points[i].im;
      // Adding zero makes -0 into the +0 that a direct sum gives.
      outputs[half].data[at] = activate(lines.job.activation, static_cast<float>(sum) + 0.0F);
      if (!(fabs(sum) >= limit && limit < INFINITY)) doubts |= 1U << (half * kRadix + i);
    }
  }
  if (__syncthreads_or(doubts) == 0) return;
#pragma unroll 1
  for (int half = 0; half < 2; ++half, doubts >>= kRadix) {
    const float* const peaks = limit < INFINITY ? batch.peaks + 2 * blockIdx.x + half : nullptr;
    settle(lines, first + half * batch.pairs, doubts % (1U << kRadix), peaks,
           reinterpret_cast<float*>(room));
  }
}

/// Compares times, counted in one product of a tile of the Toeplitz kernel on an H200.
bool pays(const char* op, const Convolution& job, const SpectralPlan& plan) {
  const double to_start = sums_columns_directly(plan, plan.lines / 2) ? 2500 : 4500;
  constexpr double kPerPair = 15;
  const ToeplitzPlan other = plan_toeplitz(op, job.size, job.taps, 1);
  const double products = 0.5 * other.tiles * other.field_lines * other.chunks * other.steps;
  const double time = to_start + kPerPair * (0.5 * plan.lines + plan.filter_lines);
  // Many GPUs have far less than Hopper's one FP64 unit for two of FP32.
  return products > time &&
         products > 0.5 * time * device_attribute(op, cudaDevAttrSingleToDoublePrecisionPerfRatio);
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
  const std::size_t spectra = most_pairs + 2 * plan->filter_lines - 1;
  const Scratch scratch(
      call.op,
      (spectra + most_pairs) * kPoints * sizeof(Complex) + (spectra + kMostTiles) * sizeof(double),
      call.stream);
  Batch batch{};
  batch.spectra = static_cast<Complex*>(scratch.data());
  batch.products = batch.spectra + spectra * kPoints;
  batch.weights = reinterpret_cast<double*>(batch.products + std::size_t{kPoints} * most_pairs);
  batch.limits = batch.weights + plan->filter_lines;
  batch.peaks = reinterpret_cast<float*>(batch.limits + kMostTiles);

  const Lines lines{job, *plan};
  for (; batch.first < plan->lines; batch.first += 2 * batch.pairs) {
    batch.pairs = std::min(most_pairs, cuda::ceil_div(plan->lines - batch.first, 2));
    batch.tiles = cuda::ceil_div(batch.pairs, plan->step);
    queue.launch(forward_kernel, {batch.pairs + 2 * plan->filter_lines - 1, kFourierThreads}, lines,
                 batch);
    convolve_columns(queue, *plan, batch);
    queue.chain(backward_kernel, {batch.pairs, kFourierThreads}, lines, batch);
  }
  return true;
}

}  // namespace warpsmith::detail::conv
