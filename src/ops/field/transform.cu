// Long polynomial products by a number-theoretic transform. The field mod p has no roots of unity
// of high even order, but its complex numbers do. And (a + ib)^2 has the imaginary part 2ab, so one
// transform each way is enough.
//
// A level splits each span of the array, a remainder mod x^2m - w^2, into its remainders mod
// x^m - w and x^m + w. The twiddle w depends only on the span's number, and nothing is reordered.
#include <bit>

#include "ops/field/mersenne.cuh"
#include "ops/field/transform.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {
namespace {

using mersenne::Complex;

constexpr int kTileBits = 10;
constexpr int kTile = 1 << kTileBits;
constexpr int kThreads = kTile / 2;
/// Leaves a tile 8 neighbouring columns, or 64 bytes of each row.
constexpr int kMostOuterLevels = kTileBits - 3;

/// The twiddle of span s is the product of the roots of order 2^(k + 2) over the set bits k of s.
/// These are the products for each 10-bit digit of s.
struct Twiddles {
  Complex digits[3][1024];
};

constexpr Twiddles make_twiddles() {
  Twiddles twiddles{};
  for (int digit = 0; digit < 3; ++digit) {
    Complex* const table = twiddles.digits[digit];
    table[0] = {1, 0};
    for (int bit = 0; bit < 10; ++bit) {
      const Complex root = mersenne::root_of_unity(digit * 10 + bit + 2);
      for (int s = 0; s < 1 << bit; ++s) table[(1 << bit) + s] = table[s] * root;
    }
  }
  return twiddles;
}

__device__ constexpr Twiddles kTwiddles = make_twiddles();

__device__ Complex twiddle(std::uint32_t span) {
  Complex w = kTwiddles.digits[0][span % 1024];
  if (span >> 10 != 0) w = w * kTwiddles.digits[1][(span >> 10) % 1024];
  if (span >> 20 != 0) w = w * kTwiddles.digits[2][span >> 20];
  return w;
}

/// Consecutive levels of a transform of 2^bits elements. A block's tile is 2^levels rows that lie
/// 2^stride_bits() apart, of neighbouring columns.
struct Pass {
  __host__ __device__ int stride_bits() const { return bits - done - levels; }
  __device__ int column_bits() const { return kTileBits - levels; }
  /// The span, as of `done` levels, that holds the tile.
  __device__ std::uint32_t span() const { return blockIdx.x >> (stride_bits() - column_bits()); }

  /// The place in the array of element `i` of the tile.
  __device__ std::uint32_t index(std::uint32_t i) const {
    const std::uint32_t strip = blockIdx.x & ((1U << (stride_bits() - column_bits())) - 1);
    const std::uint32_t row = (span() << levels) + (i >> column_bits());
    return (row << stride_bits()) + (strip << column_bits()) + (i & ((1U << column_bits()) - 1));
  }

  int bits;
  int done;
  int levels;
};

enum class Direction { forward, both, inverse };

/// Calls `butterfly(u, v, w)` on this thread's pair at one of the pass's levels.
template <class Butterfly>
__device__ void run_level(Complex* tile, const Complex* twiddles, int level, Butterfly butterfly) {
  const int gap = kThreads >> level;
  const int low = threadIdx.x + (threadIdx.x & -gap);
  butterfly(tile[low], tile[low + gap], twiddles[(1 << level) + (low >> (kTileBits - level))]);
  __syncthreads();
}

/// The first pass reads the factors and the last writes the product. Between the directions, the
/// innermost pass squares.
__global__ void __launch_bounds__(kThreads)
    transform_kernel(const PolynomialProduct product, Complex* values, const Pass pass,
                     const Direction direction) {
  __shared__ Complex tile[kTile];
  __shared__ Complex twiddles[kTile];  // That of the tile's span s at level l is at 2^l + s.
  for (int i = threadIdx.x + 1; i < 1 << pass.levels; i += kThreads) {
    const int level = 31 - __clz(i);
    twiddles[i] = twiddle((pass.span() << level) + i - (1 << level));
  }
  pdl_wait_then_trigger();
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int i = k * kThreads + threadIdx.x;
    const std::uint32_t at = pass.index(i);
    if (pass.done > 0 || direction == Direction::inverse) {
      tile[i] = values[at];
    } else if (at < product.n) {
      tile[i] = {mersenne::reduce(product.a[at]), mersenne::reduce(product.b[at])};
    } else {
      tile[i] = {0, 0};
    }
  }
  __syncthreads();

  for (int level = 0; direction != Direction::inverse && level < pass.levels; ++level) {
    const bool square = direction == Direction::both && level == pass.levels - 1;
    run_level(tile, twiddles, level, [square](Complex& u, Complex& v, Complex w) {
      const Complex turned = v * w;
      const Complex sum = u + turned;
      const Complex difference = u - turned;
      u = square ? sum * sum : sum;
      v = square ? difference * difference : difference;
    });
  }
  for (int level = pass.levels - 1; direction != Direction::forward && level >= 0; --level) {
    run_level(tile, twiddles, level, [](Complex& u, Complex& v, Complex w) {
      const Complex difference = u - v;
      u = u + v;
      v = difference * w.conjugate();
    });
  }

#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int i = k * kThreads + threadIdx.x;
    const std::uint32_t at = pass.index(i);
    if (pass.done > 0 || direction == Direction::forward) {
      values[at] = tile[i];
    } else if (at < 2 * product.n - 1) {
      // Divides by 2^(bits + 1): each inverse level doubles, and so does the square.
      product.c[at] = mersenne::reduce(std::uint64_t{tile[i].im} << (61 - pass.bits) % 31);
    }
  }
}

}  // namespace

void multiply_by_transform(const char* op, const PolynomialProduct& product, cudaStream_t stream) {
  const KernelQueue queue(op, stream);
  const auto bits = static_cast<int>(std::bit_width<std::uint64_t>(2 * product.n - 2));
  const Scratch scratch = queue.scratch(sizeof(Complex) << bits);
  auto* const values = static_cast<Complex*>(scratch.data());
  const Grid grid{std::int64_t{1} << (bits - kTileBits), kThreads};

  const int outer_levels = bits - kTileBits;
  const int passes = (outer_levels + kMostOuterLevels - 1) / kMostOuterLevels;
  const auto outer = [&](int pass) {
    const int done = outer_levels * pass / passes;
    return Pass{bits, done, outer_levels * (pass + 1) / passes - done};
  };
  queue.launch(transform_kernel, grid, product, values, outer(0), Direction::forward);
  for (int pass = 1; pass < passes; ++pass)
    queue.launch_dependent(transform_kernel, grid, product, values, outer(pass),
                           Direction::forward);
  queue.launch_dependent(transform_kernel, grid, product, values,
                         Pass{bits, outer_levels, kTileBits}, Direction::both);
  for (int pass = passes - 1; pass >= 0; --pass)
    queue.launch_dependent(transform_kernel, grid, product, values, outer(pass),
                           Direction::inverse);
}

}  // namespace warpsmith::detail
