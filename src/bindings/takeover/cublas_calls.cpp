#include "bindings/takeover/cublas_calls.hpp"

#include <dlfcn.h>

#include "warpsmith/error.hpp"

namespace warpsmith::detail::takeover {
namespace {

constexpr std::string_view kLowerPrecision = "the program allows TF32";
constexpr std::string_view kUnsupported = "it uses a cuBLAS option that is not supported";

template <class Function>
void find(Function*& function, const std::string& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  function = reinterpret_cast<Function*>(handle == nullptr ? nullptr : dlsym(handle, name));
  if (function == nullptr) fail("no library that ", library, " loads has ", name);
}

Gemm product_of(std::int64_t m, std::int64_t n, std::int64_t k, const Matrix& a, const Matrix& b,
                const Matrix& c, std::int64_t batch) {
  const auto strides = [=](const Matrix& matrix) { return Batch{batch > 1 ? matrix.stride : 0}; };
  const auto operand = [&](const Matrix& matrix, bool k_major) {
    return Operand{
        .data = matrix.data, .pitch = matrix.leading, .k_major = k_major, .batch = strides(matrix)};
  };
  return {.op = "enable",
          .m = n,
          .n = m,
          .k = k,
          .a = operand(b, b.operation == CUBLAS_OP_N),
          .b = operand(a, a.operation != CUBLAS_OP_N),
          .c = const_cast<void*>(c.data),
          .c_pitch = c.leading,
          .batch = {batch, 1},
          .c_batch = strides(c)};
}

/// With an alpha of 0, BLAS reads neither operand, and with a beta of 0 not the addend.
void scale(Offer& offer, float alpha, float beta, const Matrix& addend) {
  offer.product.alpha = alpha;
  if (alpha == 0) offer.obstacle = "alpha is 0";
  if (beta == 0) return;
  offer.product.beta = beta;
  offer.product.extra = {
      addend.data, addend.leading, 1, {offer.product.matrices() > 1 ? addend.stride : 0}};
}

}  // namespace

CublasCalls::CublasCalls(const std::string& library) {
  find(m_get_stream, library, "cublasGetStream_v2");
  find(m_get_math_mode, library, "cublasGetMathMode");
  find(m_get_pointer_mode, library, "cublasGetPointerMode_v2");
  find(m_get_attribute, library, "cublasLtMatmulDescGetAttribute");
  find(m_get_layout, library, "cublasLtMatrixLayoutGetAttribute");
}

Offer CublasCalls::read(cublasHandle_t handle, int m, int n, int k, const float* alpha,
                        const Matrix& a, const Matrix& b, const float* beta, const Matrix& c,
                        int batch) const {
  Offer offer{product_of(m, n, k, a, b, c, batch)};
  cublasMath_t math{};
  cublasPointerMode_t scalars{};
  if (m_get_stream(handle, &offer.stream) != CUBLAS_STATUS_SUCCESS ||
      m_get_math_mode(handle, &math) != CUBLAS_STATUS_SUCCESS ||
      m_get_pointer_mode(handle, &scalars) != CUBLAS_STATUS_SUCCESS ||
      scalars != CUBLAS_POINTER_MODE_HOST) {
    offer.obstacle = kUnsupported;
  } else if (const int mode = math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
             mode != CUBLAS_DEFAULT_MATH) {
    offer.obstacle = mode == CUBLAS_TF32_TENSOR_OP_MATH ? kLowerPrecision : kUnsupported;
  } else {
    scale(offer, *alpha, *beta, c);
  }
  return offer;
}

Offer CublasCalls::read(cublasLtMatmulDesc_t description, const void* alpha, const void* a,
                        cublasLtMatrixLayout_t a_layout, const void* b,
                        cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                        cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                        cudaStream_t stream) const {
  bool supported = true, fp32 = true;
  const auto get = [&]<class T>(auto getter, auto object, auto attribute, T value) {
    std::size_t written = 0;
    supported &= getter(object, attribute, static_cast<void*>(&value), sizeof(T), &written) ==
                 CUBLAS_STATUS_SUCCESS;
    return value;
  };
  const auto option = [&](cublasLtMatmulDescAttributes_t attribute, auto type) {
    return get(m_get_attribute, description, attribute, type);
  };
  const auto matrix = [&](const void* data, cublasLtMatrixLayout_t layout,
                          cublasOperation_t operation = CUBLAS_OP_N) {
    fp32 &= get(m_get_layout, layout, CUBLASLT_MATRIX_LAYOUT_TYPE, 0) == CUDA_R_32F;
    supported &= get(m_get_layout, layout, CUBLASLT_MATRIX_LAYOUT_ORDER, 0) == CUBLASLT_ORDER_COL;
    return Matrix{
        data, get(m_get_layout, layout, CUBLASLT_MATRIX_LAYOUT_LD, std::int64_t{}),
        get(m_get_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{}),
        operation};
  };
  const auto extent = [&](cublasLtMatrixLayout_t layout, bool rows) {
    return get(m_get_layout, layout,
               rows ? CUBLASLT_MATRIX_LAYOUT_ROWS : CUBLASLT_MATRIX_LAYOUT_COLS, std::int64_t{});
  };

  const Matrix left = matrix(a, a_layout, option(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N));
  const Matrix right = matrix(b, b_layout, option(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N));
  const Matrix addend = matrix(c, c_layout), result = matrix(d, d_layout);
  Offer offer{product_of(extent(d_layout, true), extent(d_layout, false),
                         extent(a_layout, left.operation != CUBLAS_OP_N), left, right, result,
                         get(m_get_layout, d_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 0)),
              stream};
  const int compute = option(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, 0);
  if (!fp32 || compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
    offer.obstacle = fp32 ? kLowerPrecision : kNotFp32;
    return offer;
  }
  const int epilogue = option(CUBLASLT_MATMUL_DESC_EPILOGUE, 0);
  const int activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS;
  if (activation == CUBLASLT_EPILOGUE_RELU) {
    offer.product.activation = Activation::relu;
  } else if (activation == CUBLASLT_EPILOGUE_GELU) {
    offer.product.activation = Activation::gelu_tanh;
  } else {
    supported &= activation == 0 || activation == CUBLASLT_EPILOGUE_DEFAULT;
  }
  supported &= compute == CUBLAS_COMPUTE_32F &&
               option(CUBLASLT_MATMUL_DESC_POINTER_MODE, 0) == CUBLASLT_POINTER_MODE_HOST &&
               option(CUBLASLT_MATMUL_DESC_TRANSC, CUBLAS_OP_N) == CUBLAS_OP_N;
  if (supported) {
    scale(offer, *static_cast<const float*>(alpha), *static_cast<const float*>(beta), addend);
  }
  if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
    supported &= offer.product.extra.data == nullptr && offer.product.matrices() == 1;
    offer.product.extra = {option(CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<void*>(nullptr))};
  }
  if (!supported) offer.obstacle = kUnsupported;
  return offer;
}

}  // namespace warpsmith::detail::takeover
