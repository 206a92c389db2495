#pragma once

#include <optional>

#include "warpsmith/problem/buffer.hpp"

namespace warpsmith::detail {

/// An array between two bands of known bytes, which show writes outside it.
class GuardedArray {
 public:
  struct Layout {
    std::size_t band_bytes;
    bool misaligned;  ///< Starts one element past an aligned address.
    unsigned char band_value;
  };

  /// In memory of its own, with the bands filled.
  GuardedArray(DType dtype, Index size, Space space, Layout layout);
  /// In `memory`, which it leaves as it is.
  GuardedArray(DType dtype, Index size, Space space, Layout layout, void* memory);

  static std::size_t bytes_for(DType dtype, Index size, Layout layout);

  const Array& array() const { return m_array; }
  /// The bytes of the array and both bands.
  const Array& whole() const { return m_whole; }

  /// Sets the bands, and the array with them.
  void fill() const;
  /// The index, negative or past the end, of an element whose place in a band was written.
  std::optional<Index> find_trespass() const;

 private:
  std::size_t m_before;
  unsigned char m_value;
  std::optional<Buffer> m_owned;
  Array m_whole;
  Array m_array;
};

}  // namespace warpsmith::detail
