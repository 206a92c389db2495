// What the spectral kernels pass to each other.
#pragma once

#include "ops/conv/fourier.cuh"
#include "ops/kernel_queue.cuh"

namespace warpsmith::detail::conv {

/// The lines that pass through scratch together. Pair i has lines first + i and first + pairs + i.
struct Batch {
  int first;
  int pairs;
  int tiles;
  Complex* spectra;   ///< Of the filter's lines, and then of the input's pairs.
  Complex* products;  ///< The spectra of the output's pairs.
  double* weights;    ///< For each line of the filter, the sum of its magnitudes.
  double* limits;     ///< For each tile, the least output that is not in doubt.
  float* peaks;       ///< For each pair of the input, the largest magnitude in either line.
};

/// Waits for the kernel before. Unlike KernelQueue::await_previous it does not start the next one
/// early, whose blocks would all crowd on to the few multiprocessors that are idle.
__device__ inline void await_spectra() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Whether the columns are so short that direct sums down them beat transforms.
bool sums_columns_directly(const SpectralPlan& plan, int pairs);

/// Fills the batch's products and limits.
void convolve_columns(const KernelQueue& queue, const SpectralPlan& plan, const Batch& batch);

}  // namespace warpsmith::detail::conv
