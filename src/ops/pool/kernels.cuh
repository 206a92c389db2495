// What the pools compute, and the three kernels that compute it.
#pragma once

#include <cuda_runtime.h>

#include "ops/common/divisor.cuh"
#include "ops/pool/geometry.hpp"
#include "ops/pool/march_plan.hpp"
#include "warpsmith/combine.cuh"

namespace warpsmith::detail::pool {

struct Average {
  static constexpr float kPadding = 0;

  __device__ static float combine(float a, float b) { return a + b; }
  __device__ explicit Average(float taps) : m_taps(taps) {}
  __device__ float finish(float total) const { return m_taps.divide(total); }

 private:
  Divisor m_taps;
};

struct Maximum {
  static constexpr float kPadding = -INFINITY;

  __device__ static float combine(float a, float b) { return max_nan(a, b); }
  __device__ explicit Maximum(float /*taps*/) {}
  __device__ float finish(float total) const { return total; }
};

/// One call, whose arguments are checked and whose output is not empty.
struct Job {
  const char* name;
  const float* input;
  float* output;
  Geometry geometry;
  float taps;  ///< In a whole window.
  cudaStream_t stream;
};

bool suits_line(const Geometry& geometry);

/// Vectors.
template <class Op>
void pool_line(const Job& job);

/// Matrices and volumes.
template <class Op>
void pool_march(const Job& job, MarchPlan plan);

/// Any job.
template <class Op>
void pool_gather(const Job& job);

}  // namespace warpsmith::detail::pool
