#include "bindings/takeover/imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <span>

#include "warpsmith/error.hpp"

namespace warpsmith::detail::takeover {
namespace {

template <class T>
T* at(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF has integers.
}

std::uintptr_t page_of(std::uintptr_t address) { return address & -std::uintptr_t(getpagesize()); }

/// An entry of the dynamic section, or 0. glibc has made the addresses there absolute.
std::uintptr_t entry(const link_map& library, Elf64_Sxword tag) {
  for (const Elf64_Dyn* next = library.l_ld; next->d_tag != DT_NULL; ++next) {
    if (next->d_tag == tag) return next->d_un.d_val;
  }
  return 0;
}

void** find_slot(const link_map& library, const char* name) {
  const auto* const symbols = at<const Elf64_Sym>(entry(library, DT_SYMTAB));
  const char* const names = at<const char>(entry(library, DT_STRTAB));
  for (const Elf64_Rela& call : std::span(at<const Elf64_Rela>(entry(library, DT_JMPREL)),
                                          entry(library, DT_PLTRELSZ) / sizeof(Elf64_Rela))) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(call.r_info)].st_name, name) == 0) {
      return at<void*>(library.l_addr + call.r_offset);
    }
  }
  return nullptr;
}

/// Whether the loader protected the address's page once it had relocated it.
bool is_read_only(std::uintptr_t address) {
  const auto holds = [](dl_phdr_info* library, std::size_t /*size*/, void* wanted) -> int {
    for (const Elf64_Phdr& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const std::uintptr_t start = library->dlpi_addr + header.p_vaddr;
      const std::uintptr_t place = *static_cast<std::uintptr_t*>(wanted);
      if (header.p_type == PT_GNU_RELRO && place >= page_of(start) &&
          place < page_of(start + header.p_memsz)) {
        return 1;
      }
    }
    return 0;
  };
  return dl_iterate_phdr(holds, &address) != 0;
}

void protect(void** slot, int access) {
  if (mprotect(at<void>(page_of(reinterpret_cast<std::uintptr_t>(slot))), 1, access) != 0) {
    fail("a library's import table cannot be written: ", std::strerror(errno));
  }
}

}  // namespace

Import::Import(const std::string& library, const char* name) {
  // Never closed, so that the slot stays.
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    fail(library, " is not loaded");
  }
  m_slot = find_slot(*map, name);
  if (m_slot == nullptr) fail(library, " does not import ", name);
  m_read_only = is_read_only(reinterpret_cast<std::uintptr_t>(m_slot));

  // Until its first call, a slot points back into the library, at code that would write the slot.
  Dl_info place{};
  link_map* owner = nullptr;
  dladdr1(*m_slot, &place, reinterpret_cast<void**>(&owner), RTLD_DL_LINKMAP);
  m_original = owner != map ? *m_slot : dlsym(RTLD_DEFAULT, name);
  if (m_original == nullptr) m_original = dlsym(handle, name);
  if (m_original == nullptr) fail("no library that ", library, " loads has ", name);
}

void Import::redirect(void* function) const {
  if (m_read_only) protect(m_slot, PROT_READ | PROT_WRITE);
  std::atomic_ref(*m_slot).store(function);
  if (m_read_only) protect(m_slot, PROT_READ);
}

}  // namespace warpsmith::detail::takeover
