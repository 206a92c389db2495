#include "ops/attention/staging.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <climits>
#include <cuda/cmath>

#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

constexpr int kCopyWarps = 8, kSurveyThreads = 1024;

template <class T>
constexpr int kPiece = 16 / sizeof(T);

/// A block takes kSide rows. Columns from `extents.columns` to `padded` become zeros.
template <class T>
__global__ __launch_bounds__(32 * kCopyWarps) void copy_rows(Rows<const T> from, Rows<T> to,
                                                             Extents extents, int padded) {
  const unsigned tiles = (extents.rows + kSide - 1) / kSide, flat = blockIdx.x / tiles;
  const int batch = flat / extents.heads, head = flat % extents.heads;
  const int first = blockIdx.x % tiles * kSide + threadIdx.x / 32;
  for (int column = threadIdx.x % 32; column < padded; column += 32) {
    T values[kSide / kCopyWarps] = {};
#pragma unroll
    for (int i = 0; i < kSide / kCopyWarps; ++i) {
      const int row = first + i * kCopyWarps;
      if (row < extents.rows && column < extents.columns)
        values[i] = from.at(batch, head, row)[column * from.strides.column];
    }
#pragma unroll
    for (int i = 0; i < kSide / kCopyWarps; ++i) {
      const int row = first + i * kCopyWarps;
      if (row < extents.rows) to.at(batch, head, row)[column * to.strides.column] = values[i];
    }
  }
}

template <class T>
void copy(Rows<const T> from, Rows<T> to, const Extents& extents, int padded, cudaStream_t stream) {
  const std::int64_t blocks =
      std::int64_t{extents.batch} * extents.heads * cuda::ceil_div(extents.rows, kSide);
  KernelQueue(kName, stream)
      .launch(copy_rows<T>, {blocks, 32 * kCopyWarps}, from, to, extents, padded);
}

/// 0 if the array needs no copy.
template <class T>
std::size_t copy_bytes(const T* data, const Strides& strides, const Extents& extents) {
  const std::int64_t all = strides.batch | strides.head | strides.row | extents.columns;
  if (is_aligned(data, 16) && strides.column == 1 && all >= 0 && all % kPiece<T> == 0) return 0;
  return sizeof(T) * extents.batch * extents.heads * extents.rows *
         cuda::round_up(extents.columns, kPiece<T>);
}

/// The least range that holds some columns, and how many those are.
struct Range {
  __device__ void add(int column, bool counts) {
    if (counts) first = min(first, column), last = max(last, column + 1), ++count;
  }

  /// For a whole warp.
  __device__ void add_to(Range& shared) const {
    const Range warp{__reduce_min_sync(~0U, first), __reduce_max_sync(~0U, last),
                     static_cast<int>(__reduce_add_sync(~0U, count))};
    if (threadIdx.x % 32 != 0) return;
    atomicMin(&shared.first, warp.first);
    atomicMax(&shared.last, warp.last);
    atomicAdd(&shared.count, warp.count);
  }

  int first, last, count;
};

/// A block finds one span, and a thread goes down a column at a time.
template <class E>
__global__ __launch_bounds__(kSurveyThreads) void find_spans(const E* mask, Strides strides,
                                                             Extents extents, Span* spans) {
  __shared__ Range all[2];
  const unsigned tiles = (extents.rows + kRowsPerSpan - 1) / kRowsPerSpan,
                 flat = blockIdx.x / tiles;
  const int first = blockIdx.x % tiles * kRowsPerSpan;
  const int rows = min(extents.rows - first, kRowsPerSpan);
  mask += strides.of(flat / extents.heads, flat % extents.heads, first);
  Range seen{INT_MAX, 0, 0}, clear = seen;
  if (threadIdx.x < 2) all[threadIdx.x] = seen;
  __syncthreads();

  const auto bias_at = [&](int row, int column) -> float {
    const E element = mask[row * strides.row + column * strides.column];
    if constexpr (sizeof(E) == 1) {
      return element != 0 ? 0 : -INFINITY;
    } else {
      return element;
    }
  };
  if (rows == 1) {
#pragma unroll 8
    for (int column = threadIdx.x; column < extents.columns; column += kSurveyThreads) {
      const float bias = bias_at(0, column);
      seen.add(column, bias != -INFINITY), clear.add(column, bias == 0);
    }
  } else {
    for (int column = threadIdx.x; column < extents.columns; column += kSurveyThreads) {
      bool is_seen = false, is_clear = true;
#pragma unroll 32
      for (int row = 0; row < rows; ++row) {
        const float bias = bias_at(row, column);
        is_seen |= bias != -INFINITY, is_clear &= bias == 0;
      }
      seen.add(column, is_seen), clear.add(column, is_clear);
    }
  }
  seen.add_to(all[0]), clear.add_to(all[1]);
  __syncthreads();
  if (threadIdx.x != 0) return;
  clear = all[1].last - all[1].first == all[1].count ? all[1] : Range{};
  spans[blockIdx.x] = {all[0].first, all[0].last, clear.first, clear.last};
}

/// With 1 for each axis that is broadcast.
Extents extents_of_mask(const Task& task, int rows, int columns) {
  const Strides& strides = task.mask.strides;
  return {strides.batch == 0 ? 1 : task.batch, strides.head == 0 ? 1 : task.heads,
          strides.row == 0 ? 1 : rows, columns};
}

std::int64_t count_spans(const Task& task, int rows, int columns) {
  const Extents extents = extents_of_mask(task, rows, columns);
  const bool dense_bias = !task.mask.boolean && extents.heads > 1 && task.mask.strides.row != 0 &&
                          task.mask.strides.column != 0;
  if (task.mask.data == nullptr || dense_bias || rows == 0 || columns == 0) return 0;
  return std::int64_t{extents.batch} * extents.heads * cuda::ceil_div(extents.rows, kRowsPerSpan);
}

}  // namespace

template <class T>
Staged<T>::Staged(T* data, const Strides& strides, const Extents& extents, cudaStream_t stream)
    : m_array{data, strides},
      m_extents(extents),
      m_stream(stream),
      m_scratch(kName, copy_bytes(data, strides, extents), stream),
      m_rows(m_array) {
  if (m_scratch.data() == nullptr) return;
  const std::int64_t row = cuda::round_up(extents.columns, kPiece<T>), head = extents.rows * row;
  const Rows<std::remove_const_t<T>> padded{static_cast<std::remove_const_t<T>*>(m_scratch.data()),
                                            {extents.heads * head, head, row, 1}};
  m_rows = {padded.data, padded.strides};
  if constexpr (std::is_const_v<T>) copy(m_array, padded, extents, row, stream);
}

template <class T>
void Staged<T>::write_back() const
  requires(!std::is_const_v<T>)
{
  if (m_scratch.data() == nullptr) return;
  copy<T>({m_rows.data, m_rows.strides}, m_array, m_extents, m_extents.columns, m_stream);
}

template <class T>
Survey<T>::Survey(Task& task, int rows, int columns, cudaStream_t stream)
    : m_scratch(kName, count_spans(task, rows, columns) * sizeof(Span), stream) {
  auto* const spans = static_cast<Span*>(m_scratch.data());
  task.spans = spans;
  if (spans == nullptr) return;
  const Extents extents = extents_of_mask(task, rows, columns);
  const std::int64_t tiles = cuda::ceil_div(extents.rows, kRowsPerSpan);
  task.span_strides = {extents.batch > 1 ? extents.heads * tiles : 0, extents.heads > 1 ? tiles : 0,
                       tiles > 1 ? 1 : 0};
  const auto find = [&]<class E>(const E* mask) {
    KernelQueue(kName, stream)
        .launch(find_spans<E>, {count_spans(task, rows, columns), kSurveyThreads}, mask,
                task.mask.strides, extents, spans);
  };
  task.mask.boolean ? find(static_cast<const std::uint8_t*>(task.mask.data))
                    : find(static_cast<const T*>(task.mask.data));
}

template class Staged<float>;
template class Staged<__half>;
template class Staged<__nv_bfloat16>;
template class Staged<const float>;
template class Staged<const __half>;
template class Staged<const __nv_bfloat16>;
template class Survey<float>;
template class Survey<__half>;
template class Survey<__nv_bfloat16>;

}  // namespace warpsmith::detail::attention
