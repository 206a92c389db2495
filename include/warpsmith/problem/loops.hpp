// The two loops that generators, references and checks are made of. They run on the host's
// threads, or on the GPU in a file that nvcc compiles, and share no code with the library's
// kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <vector>

#include "warpsmith/error.hpp"
#include "warpsmith/problem/buffer.hpp"

namespace warpsmith::detail {

/// Whether the file that wrote the function F can run it on the GPU.
template <class F>
inline constexpr bool kRunsOnDevice =
#ifdef __CUDACC__
    true;
#else
    false;
#endif

/// Calls `run(first, last)` on pieces of [0, count), from several threads if the work is worth it.
void split_on_host(Index count, Index cost_each, const std::function<void(Index, Index)>& run);

#ifdef __CUDACC__
template <class F>
__global__ void judge_loop(const F f, const Index count) {
  const Index stride = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) f(i);
}
#endif

template <class F>
void for_each(Space space, Index count, const F& f, Index cost_each = 1) {
  if (count == 0) return;
  if (space == Space::host) {
    return split_on_host(count, cost_each, [&f](Index first, Index last) {
      for (Index i = first; i < last; ++i) f(i);
    });
  }
#ifdef __CUDACC__
  constexpr int kThreads = 128;
  judge_loop<<<std::min<Index>((count + kThreads - 1) / kThreads, 1 << 14), kThreads>>>(f, count);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) fail("the judge's kernel did not start: ", cudaGetErrorString(status));
#else
  fail("this code was compiled for the host, but its data is on the GPU");
#endif
}

/// Memory for intermediate values. Each run asks for the same blocks in the same order, so they
/// are kept.
class Workspace {
 public:
  explicit Workspace(Space space) : m_space(space) {}

  Space space() const { return m_space; }
  /// Makes all blocks free for reuse.
  void rewind() { m_used = 0; }

  template <class T>
  T* take(Index count) {
    return static_cast<T*>(take_bytes(count * static_cast<Index>(sizeof(T))));
  }

  template <class T>
  T read(const T* value) const {
    T result;
    copy_bytes(&result, Space::host, value, m_space, sizeof result);
    return result;
  }

 private:
  void* take_bytes(Index bytes);

  Space m_space;
  std::vector<Buffer> m_blocks;
  std::size_t m_used = 0;
};

inline constexpr Index kTermsPerPart = 64;
/// A longer chain of FP32 additions stops counting terms of like size altogether.
inline constexpr Index kLongestChain = Index{1} << 22;

/// Folds one part of a group: neighbouring terms on the host, interleaved ones on the GPU.
template <class T, class Term, class Combine>
struct FoldPart {
  WARPSMITH_HD void operator()(Index i) const {
    const Index group = i / parts;
#ifdef __CUDA_ARCH__
    const Index first = i % parts, last = length, step = parts;
#else
    const Index first = i % parts * terms, step = 1;
    const Index last = std::min(first + terms, length);
#endif
    T total = identity;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (Index j = first; j < last; j += step) {
      total = combine(total, term(group, j));
      if constexpr (std::is_same_v<T, double>) {
        if (terms == kLongestChain) total = static_cast<float>(total);
      }
    }
    totals[i] = total;
  }

  Term term;
  Combine combine;
  T identity;
  T* totals;
  Index length;
  Index parts;
  Index terms;
};

template <class T>
struct StoredTerm {
  WARPSMITH_HD T operator()(Index group, Index j) const { return terms[group * length + j]; }
  const T* terms;
  Index length;
};

/// For each group, the combination of `term(group, j)` over j < length, taken as a tree, or
/// if `chained` one after another with doubles rounded to FP32.
template <class T, class Term, class Combine>
const T* fold(Workspace& workspace, Index groups, Index length, const T& identity, const Term& term,
              const Combine& combine, bool chained = false) {
  const Index terms = chained ? kLongestChain : kTermsPerPart;
  const Index parts = std::max<Index>((length + terms - 1) / terms, 1);
  T* const totals = workspace.take<T>(groups * parts);
  for_each(workspace.space(), groups * parts,
           FoldPart<T, Term, Combine>{term, combine, identity, totals, length, parts, terms},
           std::min(length, terms));
  if (parts == 1) return totals;
  return fold(workspace, groups, parts, identity, StoredTerm<T>{totals, parts}, combine);
}

struct Plus {
  template <class T>
  WARPSMITH_HD T operator()(T a, T b) const {
    return a + b;
  }
};

}  // namespace warpsmith::detail
