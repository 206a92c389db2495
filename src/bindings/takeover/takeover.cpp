#include "bindings/takeover/takeover.hpp"

#include <atomic>
#include <tuple>
#include <vector>

#include "bindings/takeover/choice.hpp"
#include "bindings/takeover/cublas_calls.hpp"
#include "bindings/takeover/imports.hpp"
#include "warpsmith/detail/runtime/status.hpp"

namespace warpsmith::detail::takeover {
namespace {

struct Hook {
  Import import;
  void* replacement;
};

struct State {
  CublasCalls calls;
  bindings::AllocateTensor allocate;
  std::vector<Hook> hooks;
};

/// Set once, under the GIL, and never freed, as other threads may still be in a call.
const State* state = nullptr;
std::atomic<bool> takes_all = false;

/// What cuBLAS's own function is, for each of ours that takes its place.
template <auto kReplacement>
decltype(kReplacement) original = nullptr;

/// Runs the call, by our kernel or else by `theirs`.
template <class Theirs>
cublasStatus_t serve(const Offer& offer, Theirs theirs) noexcept {
  const Gemm& product = offer.product;
  std::string_view reason = offer.obstacle;
  try {
    if (reason.empty()) {
      int device = 0;
      check_cuda(product.op, cudaGetDevice(&device));
      bindings::FrameworkAllocator allocator(state->allocate, {kDLCUDA, device});
      const AllocatorScope scope(&allocator);
      if (!takes_all) reason = reason_to_leave(product, offer.stream, [&] { theirs(); });
      if (reason.empty()) gemm(product, offer.stream);
    }
  } catch (const bindings::OutOfMemory&) {
    reason = "there was no memory for scratch";
  } catch (const std::exception&) {  // Nothing has been written, unless the GPU itself has failed.
    reason = "the kernel could not be launched";
  }
  tally().add(reason, {product.matrices(), product.m, product.n, product.k});
  return reason.empty() ? CUBLAS_STATUS_SUCCESS : theirs();
}

cublasStatus_t sgemm(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m,
                     int n, int k, const float* alpha, const float* a, int lda, const float* b,
                     int ldb, const float* beta, float* c, int ldc) {
  return serve(state->calls.read(handle, m, n, k, alpha, {a, lda, 0, on_a}, {b, ldb, 0, on_b}, beta,
                                 {c, ldc, 0}, 1),
               [&] {
                 return original<sgemm>(handle, on_a, on_b, m, n, k, alpha, a, lda, b, ldb, beta, c,
                                        ldc);
               });
}

cublasStatus_t sgemm_batched(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                             int m, int n, int k, const float* alpha, const float* a, int lda,
                             long long a_stride, const float* b, int ldb, long long b_stride,
                             const float* beta, float* c, int ldc, long long c_stride, int batch) {
  return serve(state->calls.read(handle, m, n, k, alpha, {a, lda, a_stride, on_a},
                                 {b, ldb, b_stride, on_b}, beta, {c, ldc, c_stride}, batch),
               [&] {
                 return original<sgemm_batched>(handle, on_a, on_b, m, n, k, alpha, a, lda,
                                                a_stride, b, ldb, b_stride, beta, c, ldc, c_stride,
                                                batch);
               });
}

cublasStatus_t lt_matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                         const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                         const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                         const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                         cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm,
                         void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  return serve(state->calls.read(description, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
                                 d_layout, stream),
               [&] {
                 return original<lt_matmul>(handle, description, alpha, a, a_layout, b, b_layout,
                                            beta, c, c_layout, d, d_layout, algorithm, workspace,
                                            workspace_bytes, stream);
               });
}

/// A product of another dtype, which is only counted. Its batch, if it has one, is argument
/// `kBatch` of the rest.
template <class Function, int kBatch = -1>
struct Counted;

template <int kBatch, class... Rest>
struct Counted<cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              Rest...),
               kBatch> {
  static cublasStatus_t call(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                             int m, int n, int k, Rest... rest) {
    tally().add(kNotFp32, {std::get<kBatch + 1>(std::tuple(1, rest...)), n, m, k});
    return original<call>(handle, on_a, on_b, m, n, k, rest...);
  }
};

// cuBLAS's C++ header overloads these two.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);
using BatchedEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                 int, const void*, const void*, cudaDataType, int, long long,
                                 const void*, cudaDataType, int, long long, const void*, void*,
                                 cudaDataType, int, long long, int, cublasComputeType_t,
                                 cublasGemmAlgo_t);

template <auto kReplacement>
Hook hook(const std::string& library, const char* name) {
  const Import import(library, name);
  original<kReplacement> = reinterpret_cast<decltype(kReplacement)>(import.original());
  return {import, reinterpret_cast<void*>(kReplacement)};
}

std::vector<Hook> find_hooks(const std::string& library) {
#define COUNTED(name, batch) hook<Counted<decltype(name), batch>::call>(library, #name)
  return {hook<sgemm>(library, "cublasSgemm_v2"),
          hook<sgemm_batched>(library, "cublasSgemmStridedBatched"),
          hook<lt_matmul>(library, "cublasLtMatmul"),
          hook<Counted<GemmEx>::call>(library, "cublasGemmEx"),
          hook<Counted<BatchedEx, 14>::call>(library, "cublasGemmStridedBatchedEx"),
          COUNTED(cublasDgemm_v2, -1),
          COUNTED(cublasCgemm_v2, -1),
          COUNTED(cublasZgemm_v2, -1),
          COUNTED(cublasDgemmStridedBatched, 11),
          COUNTED(cublasCgemmStridedBatched, 11),
          COUNTED(cublasZgemmStridedBatched, 11)};
#undef COUNTED
}

}  // namespace

void enable(const std::string& library, bindings::AllocateTensor allocate, bool always) {
  takes_all = always;
  if (state == nullptr) state = new State{CublasCalls(library), allocate, find_hooks(library)};
  for (const Hook& hook : state->hooks) hook.import.redirect(hook.replacement);
}

void disable() {
  if (state == nullptr) return;
  for (const Hook& hook : state->hooks) hook.import.redirect(hook.import.original());
}

Tally& tally() {
  static auto* const counts = new Tally;  // Other threads may outlive static objects.
  return *counts;
}

}  // namespace warpsmith::detail::takeover
