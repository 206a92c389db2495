// The choice follows from the shape alone, never from a clock, so a program gives the same bits on
// every run. We take a product if our estimate is clearly under a time that cuBLAS does not beat.
#include "bindings/takeover/choice.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "warpsmith/detail/runtime/device_info.hpp"

namespace warpsmith::detail::takeover {
namespace {

constexpr const char* kOp = "enable";
/// Under this, the host's time for a call counts for more than the GPU's.
constexpr double kLeastMicroseconds = 14;
constexpr double kMargin = 1.15;
/// Where the kernels were not tuned, only products that are bound by arithmetic are considered.
constexpr std::int64_t kLeastUntunedSide = 1024;
constexpr double kLeastUntunedGain = 1.5;

/// On an H100. cuBLAS's FP32 kernels stay under 53 TFLOP/s, and have tiles of 32 or more on each
/// side unless the product is a few vectors.
double least_cublas_microseconds(const Gemm& product) {
  const bool vectors = std::min(product.m, product.n) <= 16;
  const auto padded = [&](std::int64_t side) {
    return vectors ? static_cast<double>(side) : std::ceil(side / 32.0) * 32;
  };
  const double m = product.m, n = product.n, k = product.k, count = product.matrices();
  const double arithmetic = 2 * count * padded(product.m) * padded(product.n) * k / 53e6;
  return 5 + std::max(arithmetic, 4 * count * ((m + n) * k + m * n) / 3e6);
}

/// What is known of one GPU.
struct Record {
  bool tuned = false;
  std::mutex mutex;
  double gain = 0;  ///< Over cuBLAS, once it has been timed.
};

std::shared_ptr<Record> current_record() {
  static PerDevice<std::shared_ptr<Record>> records;
  return records.get(kOp, [](int device) {
    cudaDeviceProp gpu{};
    check_cuda(kOp, cudaGetDeviceProperties(&gpu, device));
    const std::string_view name = gpu.name;
    auto record = std::make_shared<Record>();
    record->tuned = (name.find("H100") != name.npos || name.find("H200") != name.npos) &&
                    gpu.multiProcessorCount == 132 && !portable_forced();
    return record;
  });
}

float best_milliseconds(cudaStream_t stream, const std::function<void()>& enqueue) {
  const auto make_event = [] {
    cudaEvent_t event = nullptr;
    check_cuda(kOp, cudaEventCreate(&event));
    return std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>(event, cudaEventDestroy);
  };
  const auto start = make_event(), end = make_event();
  float best = INFINITY;
  for (int turn = 0; turn < 3; ++turn) {
    check_cuda(kOp, cudaEventRecord(start.get(), stream));
    enqueue();
    check_cuda(kOp, cudaEventRecord(end.get(), stream));
    check_cuda(kOp, cudaEventSynchronize(end.get()));
    float time = 0;
    check_cuda(kOp, cudaEventElapsedTime(&time, start.get(), end.get()));
    best = std::min(best, time);
  }
  return best;
}

std::string_view reason_on_untuned(Record& record, const Gemm& product, cudaStream_t stream,
                                   const std::function<void()>& theirs) {
  if (std::min({product.m, product.n, product.k}) < kLeastUntunedSide) {
    return "a side is under 1024, on a GPU that the kernels are not tuned for";
  }
  const std::lock_guard lock(record.mutex);
  if (record.gain == 0) {
    cudaStreamCaptureStatus capture{};
    check_cuda(kOp, cudaStreamIsCapturing(stream, &capture));
    // A product that adds to its own output cannot be repeated.
    if (capture != cudaStreamCaptureStatusNone || product.extra.data == product.c) {
      return "this GPU has not been timed yet";
    }
    record.gain = best_milliseconds(stream, theirs) /
                  best_milliseconds(stream, [&] { gemm(product, stream); });
  }
  return record.gain >= kLeastUntunedGain ? "" : "cuBLAS is about as fast on this GPU";
}

}  // namespace

std::string_view reason_to_leave(const Gemm& product, cudaStream_t stream,
                                 const std::function<void()>& theirs) {
  const double cublas = least_cublas_microseconds(product);
  if (cublas < kLeastMicroseconds) return "too small to gain";
  const std::shared_ptr<Record> record = current_record();
  if (!record->tuned) return reason_on_untuned(*record, product, stream, theirs);
  return gemm_microseconds(product) * kMargin < cublas ? ""
                                                       : "cuBLAS is about as fast at this shape";
}

}  // namespace warpsmith::detail::takeover
