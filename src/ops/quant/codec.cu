#include "ops/common/instantiate.hpp"
#include "ops/quant/codec.cuh"
#include "ops/quant/panels.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith {
namespace detail {
namespace {

/// Calls `run` with the arrays of each panel that 32-bit indices reach.
template <class Arrays, class T, class Byte, class Run>
void for_panels(const char* op, const View<T>& dense, const BlockMatrix<Byte>& matrix, Run run) {
  if (dense.size() == 0) return;
  const std::int64_t k = dense.size() / matrix.rows;
  const std::int64_t rows = panel_rows(matrix.rows, k, std::int64_t{1} << 31);
  for (std::int64_t first = 0; first < matrix.rows; first += rows) {
    run(Arrays(op, dense.data + first * k,
               matrix.panel(first, std::min(rows, matrix.rows - first))));
  }
}

template <class Format, class T>
void quantize(const char* op, const Format& format, View<const T> x, const QuantizedOut& y,
              cudaStream_t stream) {
  check_pointer(op, "x", x);
  check_shape(op, "y.codes", y.codes.shape, codes_shape(op, x.shape, Format::kShape));
  const auto matrix = checked_matrix(op, "y", y, Format::kShape, x);
  check_apart(op, "y.scales", y.scales, y.codes);
  if (y.scales.size() != matrix.rows * matrix.blocks) {  // There is padding.
    check_cuda(op, cudaMemsetAsync(y.scales.data, 0, y.scales.size(), stream));
  }
  for_panels<Encoding<Format, T>>(op, x, matrix, [&](const auto& arrays) {
    KernelQueue(op, stream)
        .launch(
            arrays.aligned() ? quantize_kernel<Format, T, true> : quantize_kernel<Format, T, false>,
            {cuda::ceil_div(arrays.packs, kCodecThreads), kCodecThreads}, format, arrays);
  });
}

template <class Format, class T>
void dequantize(const char* op, const Format& format, const QuantizedIn& x, const View<T>& y,
                cudaStream_t stream) {
  check_pointer(op, "y", y);
  check_shape(op, "x.codes", x.codes.shape, codes_shape(op, y.shape, Format::kShape));
  const auto matrix = checked_matrix(op, "x", x, Format::kShape, y);
  for_panels<Decoding<Format, T>>(op, y, matrix, [&](const auto& arrays) {
    constexpr int kPacks = 2;
    KernelQueue(op, stream)
        .launch(arrays.aligned() ? dequantize_kernel<Format, T, true, kPacks>
                                 : dequantize_kernel<Format, T, false, kPacks>,
                {cuda::ceil_div(arrays.packs, kCodecThreads * kPacks), kCodecThreads}, format,
                arrays);
  });
}

}  // namespace
}  // namespace detail

template <class T>
  requires Floating<std::remove_const_t<T>>
void mxfp4_quantize(View<T> x, QuantizedOut y, cudaStream_t stream) {
  detail::quantize("mxfp4_quantize", detail::Mxfp4{}, View<const T>(x), y, stream);
}
WARPSMITH_INSTANTIATE(mxfp4_quantize);
WARPSMITH_INSTANTIATE_CONST(mxfp4_quantize);

template <class T>
  requires Floating<std::remove_const_t<T>>
void mxfp8_quantize(View<T> x, QuantizedOut y, cudaStream_t stream) {
  detail::quantize("mxfp8_quantize", detail::Mxfp8{}, View<const T>(x), y, stream);
}
WARPSMITH_INSTANTIATE(mxfp8_quantize);
WARPSMITH_INSTANTIATE_CONST(mxfp8_quantize);

template <class T>
  requires Floating<std::remove_const_t<T>>
void nvfp4_quantize(View<T> x, float factor, QuantizedOut y, cudaStream_t stream) {
  constexpr const char* kName = "nvfp4_quantize";
  detail::quantize(kName, detail::Nvfp4(kName, factor), View<const T>(x), y, stream);
}
WARPSMITH_INSTANTIATE(nvfp4_quantize);
WARPSMITH_INSTANTIATE_CONST(nvfp4_quantize);

template <Floating T>
void mxfp4_dequantize(QuantizedIn x, View<T> y, cudaStream_t stream) {
  detail::dequantize("mxfp4_dequantize", detail::Mxfp4{}, x, y, stream);
}
WARPSMITH_INSTANTIATE(mxfp4_dequantize);

template <Floating T>
void mxfp8_dequantize(QuantizedIn x, View<T> y, cudaStream_t stream) {
  detail::dequantize("mxfp8_dequantize", detail::Mxfp8{}, x, y, stream);
}
WARPSMITH_INSTANTIATE(mxfp8_dequantize);

template <Floating T>
void nvfp4_dequantize(QuantizedIn x, float factor, View<T> y, cudaStream_t stream) {
  constexpr const char* kName = "nvfp4_dequantize";
  detail::dequantize(kName, detail::Nvfp4(kName, factor), x, y, stream);
}
WARPSMITH_INSTANTIATE(nvfp4_dequantize);

}  // namespace warpsmith
