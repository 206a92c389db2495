#include "judge/guarded_array.hpp"

#include <algorithm>
#include <vector>

#include "core/memory.hpp"

namespace warpsmith::detail {

GuardedArray::GuardedArray(DType dtype, Index size, Space space, Layout layout)
    : GuardedArray(dtype, size, space, layout, nullptr) {
  m_whole.data = m_owned.emplace(DType::u8, m_whole.size, space).data();
  m_array.data = static_cast<char*>(m_whole.data) + m_before;
  fill();
}

GuardedArray::GuardedArray(DType dtype, Index size, Space space, Layout layout, void* memory)
    : m_before(layout.band_bytes + (layout.misaligned ? size_of(dtype) : 0)),
      m_value(layout.band_value),
      m_whole{memory, static_cast<Index>(bytes_for(dtype, size, layout)), DType::u8, space},
      m_array{memory == nullptr ? nullptr : static_cast<char*>(memory) + m_before, size, dtype,
              space} {}

std::size_t GuardedArray::bytes_for(DType dtype, Index size, Layout layout) {
  const std::size_t bytes = (size + (layout.misaligned ? 1 : 0)) * size_of(dtype);
  // The second band ends on a whole word, so that copies are quick.
  return layout.band_bytes == 0 ? bytes : (bytes + 15) / 16 * 16 + 2 * layout.band_bytes;
}

void GuardedArray::fill() const {
  set_bytes(m_whole.data, m_whole.space, m_value, m_whole.bytes());
}

std::optional<Index> GuardedArray::find_trespass() const {
  const auto read = [this](std::size_t offset, std::size_t bytes) {
    std::vector<unsigned char> band(bytes);
    copy_bytes(band.data(), Space::host, static_cast<char*>(m_whole.data) + offset, m_array.space,
               bytes);
    return band;
  };
  const auto changed = [this](unsigned char byte) { return byte != m_value; };
  const int element = size_of(m_array.dtype);
  const std::size_t end = m_before + m_array.bytes();

  const std::vector<unsigned char> after = read(end, m_whole.bytes() - end);
  if (const auto found = std::ranges::find_if(after, changed); found != after.end()) {
    return m_array.size + (found - after.begin()) / element;
  }
  const std::vector<unsigned char> before = read(0, m_before);
  if (const auto found = std::find_if(before.rbegin(), before.rend(), changed);
      found != before.rend()) {
    return -1 - (found - before.rbegin()) / element;
  }
  return std::nullopt;
}

}  // namespace warpsmith::detail
