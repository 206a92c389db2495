// The rowwise family as ops for the skeleton in rows.cuh.
#pragma once

#include "ops/common/divisor.cuh"
#include "ops/common/math.cuh"
#include "warpsmith/combine.cuh"

namespace warpsmith::detail {

struct SumOfSquares : Sum {
  __device__ float map(float x) const { return x * x; }
};

struct Dividing {
  __device__ float write(const Divisor& norm, float x) const { return norm.divide(x); }
};

struct RmsNorm : SumOfSquares {
  __device__ float finalise(float sum, float n) const { return rsqrtf(sum / n + epsilon); }
  __device__ float write(float scale, float x) const { return x * scale; }
  __device__ float write(float scale, float x, float weight) const { return x * scale * weight; }
  float epsilon;
};

struct L1Norm : Sum, Dividing {
  __device__ float map(float x) const { return fabsf(x); }
  __device__ Divisor finalise(float sum, float /*n*/) const { return Divisor(sum + 1e-10F); }
};

struct L2Norm : SumOfSquares, Dividing {
  __device__ Divisor finalise(float sum, float /*n*/) const {
    return Divisor(sqrtf(sum) + epsilon);
  }
  float epsilon;
};

struct MaxNormalize : Max, Dividing {
  __device__ float map(float x) const { return fabsf(x); }
  __device__ Divisor finalise(float largest, float /*n*/) const { return Divisor(largest); }
};

struct MeanSubtract : Sum {
  __device__ float map(float x) const { return x; }
  __device__ float finalise(float sum, float n) const { return sum / n; }
  __device__ float write(float mean, float x) const { return x - mean; }
};

/// Batch norm and layer norm.
struct Standardize : Moments {
  struct Result {
    float mean;
    float scale;
  };
  __device__ Result finalise(const State& state, float n) const {
    return {state.mean, rsqrtf(state.squares / n + epsilon)};
  }
  __device__ float write(const Result& row, float x) const { return (x - row.mean) * row.scale; }
  __device__ float write(const Result& row, float x, float gamma, float beta) const {
    return fmaf(write(row, x), gamma, beta);
  }
  float epsilon;
};

/// Layer norm with only gamma, or only beta.
struct StandardizeWithOneWeight : Standardize {
  __device__ float write(const Result& row, float x, float weight) const {
    const float standard = Standardize::write(row, x);
    return is_gamma ? standard * weight : standard + weight;
  }
  bool is_gamma;
};

template <class T>
struct Softmax : ExpSum {
  struct Result {
    float max;
    float scale;
  };
  __device__ Result finalise(const State& state, float /*n*/) const {
    return {state.max, __frcp_rn(state.sum)};
  }
  __device__ float write(const Result& row, float x) const {
    return exp_for<T>(x - row.max) * row.scale;
  }
};

struct LogSoftmax : ExpSum {
  struct Result {
    float max;
    float log_sum;
  };
  __device__ Result finalise(const State& state, float /*n*/) const {
    return {state.max, logf(state.sum)};
  }
  __device__ float write(const Result& row, float x) const { return x - row.max - row.log_sum; }
};

struct CosineDistance {
  struct State {
    float pt;
    float pp;
    float tt;
  };
  __device__ State identity() const { return {0, 0, 0}; }
  __device__ State map(float p, float t) const { return {p * t, p * p, t * t}; }
  __device__ State combine(const State& a, const State& b) const {
    return {a.pt + b.pt, a.pp + b.pp, a.tt + b.tt};
  }
  __device__ float finalise(const State& s, float /*n*/) const {
    return 1 - s.pt / (fmaxf(sqrtf(s.pp), 1e-8F) * fmaxf(sqrtf(s.tt), 1e-8F));
  }
};

}  // namespace warpsmith::detail
