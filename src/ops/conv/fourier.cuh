// The discrete Fourier transform of 512 complex doubles, by 64 threads that hold 8 each.
#pragma once

#include <cuda_runtime.h>

#include <numbers>

#include "ops/conv/spectral_plan.hpp"

namespace warpsmith::detail::conv {

struct alignas(16) Complex {
  __device__ Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  __device__ Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  __device__ Complex operator*(Complex b) const {
    return {fma(re, b.re, -im * b.im), fma(re, b.im, im * b.re)};
  }
  __device__ void add_product(Complex a, Complex b) {
    re = fma(a.re, b.re, fma(-a.im, b.im, re));
    im = fma(a.re, b.im, fma(a.im, b.re, im));
  }
  __device__ Complex conjugate() const { return {re, -im}; }

  double re;
  double im;
};

inline constexpr int kRadix = 8;
inline constexpr int kFourierThreads = kPoints / kRadix;

/// Thread t has points t, t + 64 and so on. A spectrum is in an order of its own, which products
/// of spectra do not notice.
using Points = Complex[kRadix];

/// The first kFourierThreads powers of exp(-2 pi i / kPoints).
struct Roots {
  constexpr Roots() {
    for (int i = 0; i < kFourierThreads; ++i) {
      const double angle = 2 * std::numbers::pi * i / kPoints;
      // Taylor's series, from its smallest term.
      double cosine = 1, sine = 1;
      for (int n = 20; n > 0; n -= 2) {
        cosine = 1 - cosine * angle * angle / (n * (n - 1));
        sine = 1 - sine * angle * angle / (n * (n + 1));
      }
      powers[i] = {cosine, -sine * angle};
    }
  }

  Complex powers[kFourierThreads] = {};
};

__device__ const Roots kRoots;

/// A block's kBatch transforms. Thread i works on transform i % kBatch.
template <int kBatch>
class Fourier {
 public:
  /// Eight rows of eight, for each of eight planes. A ninth column spreads them over the banks.
  using Room = Complex[kRadix][kRadix][kRadix + 1][kBatch];

  __device__ explicit Fourier(Room& room)
      : m_room(room), m_outer(kRoots.powers[thread()]), m_inner(kRoots.powers[kRadix * low()]) {}

  __device__ static int thread() { return threadIdx.x / kBatch; }

  /// Two calls of the same kind need a barrier between them. Calls that alternate do not.
  __device__ void forward(Points& points) const {
    butterflies<-1>(points);
    twiddle(points, m_outer);
    exchange<0, 1>(points);
    butterflies<-1>(points);
    twiddle(points, m_inner);
    exchange<1, 2>(points);
    butterflies<-1>(points);
  }

  /// Undoes `forward`, but for a factor of kPoints.
  __device__ void backward(Points& points) const {
    butterflies<1>(points);
    exchange<2, 1>(points);
    twiddle(points, m_inner.conjugate());
    butterflies<1>(points);
    exchange<1, 0>(points);
    twiddle(points, m_outer.conjugate());
    butterflies<1>(points);
  }

 private:
  static_assert(kBatch * kRadix <= 32, "a plane must belong to one warp");

  __device__ static int high() { return thread() / kRadix; }
  __device__ static int low() { return thread() % kRadix; }

  /// Times i, or -i.
  template <int kSign>
  __device__ static Complex turned(Complex a) {
    return kSign > 0 ? Complex{-a.im, a.re} : Complex{a.im, -a.re};
  }

  template <int kSign>
  __device__ static void four(Complex& a, Complex& b, Complex& c, Complex& d) {
    const Complex sum = a + c, difference = a - c, odd_sum = b + d, odd = turned<kSign>(b - d);
    a = sum + odd_sum;
    b = difference + odd;
    c = sum - odd_sum;
    d = difference - odd;
  }

  /// The transform of a thread's own points.
  template <int kSign>
  __device__ static void butterflies(Points& p) {
    constexpr double kRootHalf = 0.70710678118654752440;
    four<kSign>(p[0], p[2], p[4], p[6]);
    four<kSign>(p[1], p[3], p[5], p[7]);
    const Complex even[4] = {p[0], p[2], p[4], p[6]};
    const Complex odd[4] = {p[1], p[3] + turned<kSign>(p[3]), turned<kSign>(p[5]),
                            turned<kSign>(p[7]) - p[7]};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const double scale = i % 2 == 0 ? 1 : kRootHalf;
      p[i] = {fma(scale, odd[i].re, even[i].re), fma(scale, odd[i].im, even[i].im)};
      p[i + 4] = {fma(-scale, odd[i].re, even[i].re), fma(-scale, odd[i].im, even[i].im)};
    }
  }

  /// Multiplies point i by root^i.
  __device__ static void twiddle(Points& points, Complex root) {
    // Keeps the compiler from holding every power in registers from one transform to the next.
    asm volatile("" : "+d"(root.re), "+d"(root.im));
    Complex power = root;
#pragma unroll
    for (int i = 1; i < kRadix; ++i) {
      points[i] = points[i] * power;
      power = power * root;
    }
  }

  /// The place of point i, when a thread's points lie along kAxis.
  template <int kAxis>
  __device__ Complex& place(int i) const {
    const int own = threadIdx.x % kBatch;
    if constexpr (kAxis == 0) return m_room[i][high()][low()][own];
    if constexpr (kAxis == 1) return m_room[high()][i][low()][own];
    return m_room[high()][low()][i][own];
  }

  template <int kFrom, int kTo>
  __device__ void exchange(Points& points) const {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) place<kFrom>(i) = points[i];
    if constexpr (kFrom == 0 || kTo == 0) {
      __syncthreads();
    } else {
      __syncwarp();
    }
#pragma unroll
    for (int i = 0; i < kRadix; ++i) points[i] = place<kTo>(i);
  }

  Room& m_room;
  Complex m_outer;
  Complex m_inner;
};

}  // namespace warpsmith::detail::conv
