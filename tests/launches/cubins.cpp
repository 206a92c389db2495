#include "launches/cubins.hpp"

#include <elf.h>
#include <fatbinary_section.h>

#include <cstdint>
#include <cstring>
#include <string_view>

#include "warpsmith/error.hpp"

namespace warpsmith::stand_in {
namespace {

constexpr std::uint8_t kMostThreads = 0x05;
constexpr std::uint8_t kRegisterCount = 0x2f;
/// From sm_90, a kernel's shared section begins with what the driver keeps for itself.
constexpr std::size_t kReservedShared = 1024;

template <class T>
T read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Calls `f(kind, word0, word1)` for the attributes of an .nv.info section that have two words.
template <class F>
void for_each_attribute(std::string_view section, F f) {
  constexpr char kSized = 4;
  for (const char* at = section.data(); at < section.data() + section.size();) {
    const int size = at[0] == kSized ? read<std::uint16_t>(at + 2) : 0;
    if (size >= 8) f(read<std::uint8_t>(at + 1), read<int>(at + 4), read<int>(at + 8));
    at += 4 + size;
  }
}

void read_cubin(const char* cubin, int architecture, Kernels& kernels) {
  if (std::memcmp(cubin, ELFMAG, SELFMAG) != 0) detail::fail("a cubin is compressed");
  const auto header = read<Elf64_Ehdr>(cubin);
  const auto section = [&](std::size_t i) {
    return read<Elf64_Shdr>(cubin + header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  const auto needs = [&](std::string_view kernel) -> Needs& {
    return kernels[std::string(kernel)][architecture];
  };
  for (int i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr next = section(i);
    std::string_view name = cubin + section(header.e_shstrndx).sh_offset + next.sh_name;
    const auto take = [&name](std::string_view prefix) {
      if (!name.starts_with(prefix)) return false;
      name.remove_prefix(prefix.size());
      return true;
    };
    if (take(".nv.shared.")) {
      const bool reserves = architecture >= 90 && next.sh_size >= kReservedShared;
      needs(name).shared_bytes = next.sh_size - (reserves ? kReservedShared : 0);
    } else if (take(".nv.info.")) {
      for_each_attribute({cubin + next.sh_offset, next.sh_size}, [&](int kind, int x, int y) {
        if (kind == kMostThreads) needs(name).most_threads = x * y;
      });
    } else if (name == ".nv.info") {
      const Elf64_Shdr symbols = section(next.sh_link);
      for_each_attribute({cubin + next.sh_offset, next.sh_size}, [&](int kind, int index,
                                                                     int count) {
        if (kind != kRegisterCount) return;
        const auto symbol = read<Elf64_Sym>(cubin + symbols.sh_offset + index * sizeof(Elf64_Sym));
        needs(cubin + section(symbols.sh_link).sh_offset + symbol.st_name).registers = count;
      });
    }
  }
}

}  // namespace

Kernels read_kernels(const void* wrapper) {
  constexpr std::uint16_t kCubin = 2;
  const auto* const fatbin =
      reinterpret_cast<const char*>(static_cast<const __fatBinC_Wrapper_t*>(wrapper)->data);
  const char* entry = fatbin + read<std::uint16_t>(fatbin + 6);
  const char* const end = entry + read<std::uint64_t>(fatbin + 8);
  Kernels kernels;
  while (entry < end) {
    const char* const payload = entry + read<std::uint32_t>(entry + 4);
    if (read<std::uint16_t>(entry) == kCubin) read_cubin(payload, read<int>(entry + 28), kernels);
    entry = payload + read<std::uint64_t>(entry + 8);
  }
  return kernels;
}

}  // namespace warpsmith::stand_in
