// The reduce family as ops for the skeleton in rows.cuh.
#pragma once

#include <climits>

#include "warpsmith/combine.cuh"
#include "warpsmith/rows.cuh"

namespace warpsmith::detail {

/// The elements go in as they are, and the state is the result.
template <class Combine>
struct Plain : Combine {
  __device__ float map(float x) const { return x; }
  __device__ float finalise(float total, float /*n*/) const { return total; }
};

struct Min {
  __device__ float identity() const { return INFINITY; }
  __device__ float combine(float a, float b) const { return min_nan(a, b); }
};

struct Product {
  __device__ float identity() const { return 1; }
  __device__ float combine(float a, float b) const { return a * b; }
};

struct Mean : Sum {
  __device__ float map(float x) const { return x; }
  __device__ float finalise(float sum, float n) const { return sum / n; }
};

/// The first position of the Max or Min. NaN beats every number, as in PyTorch.
template <class Extreme>
struct FirstPositionOf {
  /// The value's rank above the complement of its position, so that the greater state wins.
  using State = long long;

  __device__ State identity() const { return LLONG_MIN; }

  template <class Elements>
  __device__ State gather(const Elements& elements) const {
    float extreme = Extreme{}.identity();
    elements.for_each([&](float x) { extreme = Extreme{}.combine(extreme, x); });
    int position = INT_MAX;
    elements.for_each([&](Position at, float x) {
      // A NaN is the reason that the extreme is NaN.
      if (x == extreme || isnan(x)) position = min(position, static_cast<int>(at.index));
    });
    return State{rank_of(extreme)} << 32 | static_cast<unsigned>(~position);
  }

  __device__ State combine(State a, State b) const { return max(a, b); }
  __device__ int finalise(State best, float /*n*/) const { return ~static_cast<int>(best); }

  __device__ static int rank_of(float extreme) {
    // The addition turns -0 into 0, and every NaN into the one whose bits are the greatest int.
    const int bits =
        __float_as_int(__fadd_rn(std::is_same_v<Extreme, Max> ? extreme : -extreme, 0));
    return bits ^ (bits >> 31 & INT_MAX);
  }
};

struct MeanSquaredError : Mean {
  __device__ float map(float p, float t) const { return (p - t) * (p - t); }
};

struct TripletHinge : LeadsNextKernel {
  struct State {
    float positive;
    float negative;
  };
  __device__ State identity() const { return {0, 0}; }
  __device__ State map(float anchor, float positive, float negative) const {
    const float p = anchor - positive + 1e-6F;
    const float n = anchor - negative + 1e-6F;
    return {p * p, n * n};
  }
  __device__ State combine(const State& a, const State& b) const {
    return {a.positive + b.positive, a.negative + b.negative};
  }
  __device__ float finalise(const State& s, float /*n*/) const {
    return max_nan(sqrtf(s.positive) - sqrtf(s.negative) + margin, 0);
  }
  float margin;
};

struct MeanOfHinges : Mean, FollowsPreviousKernel {};

}  // namespace warpsmith::detail
