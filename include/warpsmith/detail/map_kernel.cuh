// The kernel behind every elementwise op. A thread takes 16 bytes of each array, and the many
// short blocks let the hardware balance the load.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {

inline constexpr int kMapThreads = 128;

/// The functor for the pack at `index`. One that depends on its row has `warpsmith_at`.
template <class F>
__device__ auto functor_at(const F& f, std::int64_t index) {
  if constexpr (requires { f.warpsmith_at(index); }) {
    return f.warpsmith_at(index);
  } else {
    return f;
  }
}

/// Maps the packs at `first`, and every kMapThreads packs after it. All loads come first.
template <int kWidth, int kPacks, class F, class T, std::size_t kInputs>
__device__ void map_packs(const F& f, const Pointers<T, kInputs>& inputs, T* output,
                          std::int64_t first) {
  Pack<T, kWidth> packs[kPacks][kInputs];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
#pragma unroll
    for (std::size_t i = 0; i < kInputs; ++i) {
      packs[p][i] =
          load_pack<kWidth>(inputs.at[i] + first + p * kMapThreads * kWidth, CachePolicy::reused());
    }
  }
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const std::int64_t index = first + p * kMapThreads * kWidth;
    const auto here = functor_at(f, index);
    store_pack<kWidth>(output + index,
                       [&](int lane) { return call_with_lane(here, packs[p], lane); });
  }
}

template <int kWidth, int kPacks, class F, class T, std::size_t kInputs>
__global__ void __launch_bounds__(kMapThreads)
    map_kernel(const F f, const Pointers<T, kInputs> inputs, T* const output,
               const std::int64_t count) {
  constexpr int kPerBlock = kMapThreads * kPacks * kWidth;
  const std::int64_t first = std::int64_t{blockIdx.x} * kPerBlock;
  if (first + kPerBlock <= count) {
    map_packs<kWidth, kPacks>(f, inputs, output, first + threadIdx.x * kWidth);
    return;
  }
  // The last block, which is partial. It takes whole packs while it can, so that it needs no
  // more trips to memory than the others.
  const std::int64_t whole = count - count % kWidth;
#pragma unroll 1
  for (std::int64_t i = first + threadIdx.x * kWidth; i < whole; i += kMapThreads * kWidth) {
    map_packs<kWidth, 1>(f, inputs, output, i);
  }
  const std::int64_t last = whole + (kMapThreads - 1 - threadIdx.x);
  if (kWidth > 1 && last < count) map_packs<1, 1>(f, inputs, output, last);
}

template <int kWidth, int kPacks, class F, class T, std::size_t kInputs>
void launch_map(const char* name, const F& f, const Pointers<T, kInputs>& inputs,
                const View<T>& output, cudaStream_t stream) {
  constexpr std::int64_t kPerBlock = kMapThreads * kPacks * kWidth;
  constexpr std::int64_t kMost = std::numeric_limits<int>::max() * kPerBlock;
  const std::int64_t count = output.size();
  if (count > kMost) fail(name, ": ", count, " elements are given, but at most ", kMost, " fit");
  KernelQueue(name, stream)
      .launch(map_kernel<kWidth, kPacks, F, T, kInputs>,
              {(count + kPerBlock - 1) / kPerBlock, kMapThreads}, f, inputs, output.data, count);
}

/// A wide pack never straddles a multiple of `run` elements, if that is given.
template <class F, class T, std::size_t kInputs>
void map(const char* name, const F& f, const View<const T> (&inputs)[kInputs],
         const View<T>& output, cudaStream_t stream, std::int64_t run = 0) {
  static_assert(Floating<T>, "the elements must be float, __half or __nv_bfloat16");
  check_same_shape<T>(name, inputs, output);
  if (output.size() == 0) return;
  constexpr int kWidth = kFullWidth<T>;
  const Pointers<T, kInputs> pointers(inputs);
  if (pointers.aligned(kWidth) && is_aligned(output.data, 16) && run % kWidth == 0) {
    launch_map<kWidth, kInputs == 1 ? 2 : 1>(name, f, pointers, output, stream);
  } else {
    launch_map<1, 8>(name, f, pointers, output, stream);
  }
}

}  // namespace warpsmith::detail
