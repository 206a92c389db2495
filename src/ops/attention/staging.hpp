// What is made in scratch before the kernels run: copies of rows that they cannot address, and the
// spans of a mask.
#pragma once

#include "ops/attention/call.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith::detail::attention {

/// An array as Rows: itself, or else a padded copy. If T is const, the copy has the array's values.
template <class T>
class Staged {
 public:
  Staged(T* data, const Strides& strides, const Extents& extents, cudaStream_t stream);

  const Rows<T>& rows() const { return m_rows; }
  /// Gives the array what has been written to the rows.
  void write_back() const
    requires(!std::is_const_v<T>);

 private:
  Rows<T> m_array;
  Extents m_extents;
  cudaStream_t m_stream;
  Scratch m_scratch;
  Rows<T> m_rows;
};

/// Gives a task the spans of its mask of `rows` x `columns`, for as long as this lives. A bias that
/// differs in every head and row is not worth reading twice, and gets none.
template <class T>
class Survey {
 public:
  Survey(Task& task, int rows, int columns, cudaStream_t stream);

 private:
  Scratch m_scratch;
};

}  // namespace warpsmith::detail::attention
