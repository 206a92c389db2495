// The block-scaled products. Before Blackwell, tensor cores know nothing of scales, so the operands
// are decoded to BF16, which holds an element times its scale exactly, and multiplied as such.
#include <cfloat>

#include "ops/matmul/gemm.hpp"
#include "ops/quant/codec.cuh"
#include "ops/quant/panels.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kPacks = 4;
constexpr int kRedoWarps = 8;

template <class Blocks>
using ToBf16 = Decoding<Blocks, __nv_bfloat16>;

template <class Blocks, bool kAligned>
__global__ void __launch_bounds__(kCodecThreads)
    decode_both_kernel(const Blocks format, const ToBf16<Blocks> a, const ToBf16<Blocks> b) {
  pdl_trigger_then_wait();
  const auto runs_of_a =
      static_cast<std::uint32_t>(cuda::ceil_div(a.packs, kCodecThreads * kPacks));
  if (blockIdx.x < runs_of_a) {
    dequantize_run<kAligned, kPacks>(format, a, blockIdx.x);
  } else {
    dequantize_run<kAligned, kPacks>(format, b, blockIdx.x - runs_of_a);
  }
}

template <class Element>
__device__ float element_of(const BlockOperand& matrix, std::int64_t row, std::int64_t l) {
  const std::uint32_t byte = matrix.codes[row * matrix.row_bytes + l * Element::kBits / 8];
  return Element::decode({{byte >> (l * Element::kBits % 8)}}, 0);
}

/// Whether an MX block holds a value too large for BF16, or finer than its subnormals.
template <class Element>
__device__ bool escapes_bf16(const BlockOperand& matrix, std::int64_t row, std::int64_t block) {
  constexpr int kLowest = Element::kBits == 8 ? 3 : 0;
  const int scale = matrix.scales[matrix.scale_offset(row, block)];
  if (scale == 255 || (scale >= kLowest && scale <= 254 - Element::kTopExponent)) return false;
  // Every block of zeros has the lowest scale.
  bool any = false;
#pragma unroll 8
  for (int e = 0; e < 32; ++e) any |= element_of<Element>(matrix, row, block * 32 + e) != 0;
  return any;
}

/// E8M0 reaches a little past BF16 at both ends. A warp looks at one row of `a` or `b`, and if it
/// goes there, works out that row or column of `c` again in FP64.
template <class Element>
__global__ void __launch_bounds__(kRedoWarps * 32)
    redo_kernel(const BlockOperand a, const BlockOperand b, float* const c) {
  const std::int64_t line = std::int64_t{blockIdx.x} * kRedoWarps + threadIdx.x / 32;
  if (line >= a.rows + b.rows) return;
  const bool of_a = line < a.rows;
  const BlockOperand own = of_a ? a : b;
  const std::int64_t row = of_a ? line : line - a.rows;
  const unsigned lane = threadIdx.x % 32;
  bool escapes = false;
  for (std::int64_t block = lane; block < own.blocks; block += 32) {
    escapes |= escapes_bf16<Element>(own, row, block);
  }
  escapes = __any_sync(~0U, escapes);
  // The search overlaps the product. One warp always waits, so that this kernel ends after it.
  if (escapes || line == 0) pdl_trigger_then_wait();
  if (!escapes) return;

  for (std::int64_t other = lane; other < (of_a ? b.rows : a.rows); other += 32) {
    const std::int64_t i = of_a ? row : other, j = of_a ? other : row;
    double total = 0;
    for (std::int64_t block = 0; block < a.blocks; ++block) {
      float sum = 0;
#pragma unroll 2
      for (std::int64_t l = block * 32; l < block * 32 + 32; ++l) {
        sum += element_of<Element>(a, i, l) * element_of<Element>(b, j, l);
      }
      total += double{sum} * Mx<Element>{}.scale(a.scales[a.scale_offset(i, block)]) *
               Mx<Element>{}.scale(b.scales[b.scale_offset(j, block)]);
    }
    c[i * b.rows + j] = static_cast<float>(total);
  }
}

template <class Blocks, class Out>
void decode_and_multiply(const char* op, const Blocks& format, const QuantizedIn& given_a,
                         const QuantizedIn& given_b, float alpha, const View<Out>& output,
                         cudaStream_t stream) {
  const BlockOperand a = checked_matrix(op, "a", given_a, Blocks::kShape, output);
  const BlockOperand b = checked_matrix(op, "b", given_b, Blocks::kShape, output);
  check_operands(op, a, b, Blocks::kShape);
  check_shape(op, "c", output.shape, {a.rows, b.rows});
  check_pointer(op, "c", output);
  Out* const c = output.data;
  if (a.rows == 0 || b.rows == 0) return;
  const std::int64_t k = a.blocks * Blocks::kBlock;
  const std::int64_t a_rows = panel_rows(a.rows, 2 * k), b_rows = panel_rows(b.rows, 2 * k);
  const std::int64_t a_elements = cuda::ceil_div(a_rows * k, 128) * 128;
  const Scratch scratch(op, 2 * (a_elements + b_rows * k), stream);
  auto* const a_values = static_cast<__nv_bfloat16*>(scratch.data());
  auto* const b_values = a_values + a_elements;

  for (std::int64_t j = 0; j < b.rows; j += b_rows) {
    for (std::int64_t i = 0; i < a.rows; i += a_rows) {
      const std::int64_t m = std::min(a_rows, a.rows - i), n = std::min(b_rows, b.rows - j);
      const ToBf16<Blocks> left(op, a_values, a.panel(i, m));
      const ToBf16<Blocks> right(op, b_values, b.panel(j, i == 0 ? n : 0));
      const std::int64_t runs = cuda::ceil_div(left.packs, kCodecThreads * kPacks) +
                                cuda::ceil_div(right.packs, kCodecThreads * kPacks);
      KernelQueue(op, stream)
          .launch(left.aligned() && right.aligned() ? decode_both_kernel<Blocks, true>
                                                    : decode_both_kernel<Blocks, false>,
                  {runs, kCodecThreads}, format, left, right);
      gemm({.op = op,
            .m = m,
            .n = n,
            .k = k,
            .input = Format::bf16,
            .a = {a_values, k},
            .b = {b_values, k},
            .output = kFormatOf<Out>,
            .c = c + i * b.rows + j,
            .c_pitch = b.rows,
            .alpha = alpha},
           stream);
    }
  }
  if constexpr (!std::is_same_v<Blocks, Nvfp4>) {
    if (k == 0) return;
    const auto blocks = static_cast<int>(cuda::ceil_div(a.rows + b.rows, kRedoWarps));
    KernelQueue(op, stream)
        .launch_dependent(redo_kernel<typename Blocks::Element>, {blocks, kRedoWarps * 32}, a, b,
                          c);
  }
}

}  // namespace
}  // namespace detail

void mxfp4_gemm(QuantizedIn a, QuantizedIn b, View<float> c, cudaStream_t stream) {
  detail::decode_and_multiply("mxfp4_gemm", detail::Mxfp4{}, a, b, 1, c, stream);
}

void mxfp8_gemm(QuantizedIn a, QuantizedIn b, View<float> c, cudaStream_t stream) {
  detail::decode_and_multiply("mxfp8_gemm", detail::Mxfp8{}, a, b, 1, c, stream);
}

void nvfp4_gemm(QuantizedIn a, float a_factor, QuantizedIn b, float b_factor, View<__half> c,
                cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "nvfp4_gemm";
  // A sum is 0 or at least 2^-20, so past FP32's largest value every factor gives the same FP16.
  const double alpha = 1.0 / checked_factor(kName, a_factor) / checked_factor(kName, b_factor);
  decode_and_multiply(kName, Nvfp4(kName, 1), a, b,
                      static_cast<float>(std::min<double>(alpha, FLT_MAX)), c, stream);
}

}  // namespace warpsmith
