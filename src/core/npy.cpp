#include "core/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/memory.hpp"

namespace warpsmith::detail {

void write_npy(const fs::path& path, const Array& array, const std::vector<Index>& extents) {
  if (array.dtype == DType::bf16) {
    const Buffer narrow = copy_to(Space::host, array), wide(DType::f32, array.size);
    for (Index i = 0; i < array.size; ++i) wide.array().set(i, narrow.array().get(i));
    return write_npy(path, wide.array(), extents);
  }
  constexpr std::size_t kPrefix = 10, kAlignment = 64;
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{})}}",
                                   name_of(array.dtype)[0], size_of(array.dtype),
                                   fmt::join(extents, ", "), extents.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPrefix + header.size()) % kAlignment, ' ') += '\n';
  std::string file = std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size() % 256) +
                     static_cast<char>(header.size() / 256) + header;
  const std::size_t start = file.size();
  file.resize(start + array.bytes());
  copy_bytes(file.data() + start, Space::host, array.data, array.space, array.bytes());
  write_file(path, file);
}

}  // namespace warpsmith::detail
