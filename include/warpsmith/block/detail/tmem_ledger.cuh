// TmemAllocator's count of the columns it holds, apart from the instructions so that it also runs
// on the host.
#pragma once

#include <warpsmith/block/tmem_columns.cuh>

namespace warpsmith::block::detail {

template <TmemArch Arch>
class TmemLedger {
 public:
  static constexpr int kCapacity = kMaxTmemColumns<Arch>;

  CUTE_HOST_DEVICE static constexpr bool is_allocation_size(int columns) {
    return columns >= kMinTmemColumns && columns <= kCapacity && (columns & (columns - 1)) == 0;
  }

  CUTE_HOST_DEVICE constexpr explicit TmemLedger(int held) : m_held(held) {}

  CUTE_HOST_DEVICE constexpr void allocate(int columns) {
    if (!is_allocation_size(columns)) {
      refuse("TmemAllocator: cannot allocate %d columns, only 32, 64, 128, 256 or 512", columns);
    }
    if (m_relinquished) {
      refuse("TmemAllocator: %d columns wanted after relinquish_alloc_permit", columns);
    }
    if (m_held + columns > kCapacity) {
      refuse("TmemAllocator: %d columns wanted, but %d of %d are already held", columns, m_held,
             kCapacity);
    }
    if (columns > m_last) {  // The PTX ISA's rule for tcgen05.alloc.
      refuse("TmemAllocator: %d columns wanted after %d, but allocations must not grow", columns,
             m_last);
    }
    m_held += columns;
    m_last = columns;
  }

  CUTE_HOST_DEVICE constexpr void relinquish() { m_relinquished = true; }

  /// Returns how many columns are freed: all that are held, if `columns` is 0.
  CUTE_HOST_DEVICE constexpr int free(int columns) {
    if (m_held == 0) refuse("%s", "TmemAllocator: cannot free columns, as none are held");
    if (columns == 0) columns = m_held;
    if (columns > m_held) {
      refuse("TmemAllocator: cannot free %d columns, as %d are held", columns, m_held);
    }
    if (!is_allocation_size(columns)) {
      refuse("TmemAllocator: cannot free %d columns at once, only 32, 64, 128, 256 or 512",
             columns);
    }
    m_held -= columns;
    return columns;
  }

 private:
  int m_held;
  int m_last = kCapacity;
  bool m_relinquished = false;
};

}  // namespace warpsmith::block::detail
