#include "core/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "core/files.hpp"
#include "core/memory.hpp"

#if WARPSMITH_HAS_CUDA
#include "warpsmith/detail/runtime/status.hpp"
#endif

namespace warpsmith::detail {
namespace {

[[noreturn]] void refuse() { fail("cannot share memory with a worker: ", std::strerror(errno)); }

std::shared_ptr<void> map_file(const std::string& path, std::size_t bytes) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) refuse();
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (data == MAP_FAILED)
    throw OutOfMemory(fmt::format("the host has no room for {} more bytes", bytes));
  return {data, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

/// Returns what keeps the file in being.
std::shared_ptr<void> make_file(std::size_t bytes, std::string& path) {
#ifdef __linux__
  // Unlike a file in /dev/shm, this has no quota and goes when its process does.
  const int file = memfd_create("warpsmith", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) refuse();
  std::shared_ptr<void> owner(nullptr, [file](void*) { close(file); });
  if (ftruncate(file, static_cast<off_t>(bytes)) != 0 ||
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    refuse();
  path = fmt::format("/proc/{}/fd/{}", getpid(), file);
#else
  const auto owner = std::make_shared<TemporaryFolder>();
  path = (owner->path() / "arrays").string();
  write_file(path, "");
  fs::resize_file(path, bytes);
#endif
  return owner;
}

}  // namespace

SharedMemory::SharedMemory(Space space, std::size_t bytes) : m_bytes(bytes) {
  if (space == Space::host) {
    m_owner = make_file(bytes, m_handle);
    m_data = map_file(m_handle, bytes);
    return;
  }
  // In whole pages, or else a worker's kernels stream more than about 0.5 GB of it at half speed.
  constexpr std::size_t kPage = 2 << 20;
  const auto buffer = std::make_shared<Buffer>(
      DType::u8, static_cast<Index>((bytes + kPage - 1) / kPage * kPage), space);
  m_data = {buffer, buffer->data()};
#if WARPSMITH_HAS_CUDA
  cudaIpcMemHandle_t handle{};
  check_cuda("sharing the GPU's memory with a worker", cudaIpcGetMemHandle(&handle, data()));
  const std::span code(reinterpret_cast<const unsigned char*>(&handle), sizeof handle);
  m_handle = fmt::format("{:02x}", fmt::join(code, ""));
#endif
}

SharedMemory::SharedMemory(Space space, std::size_t bytes, std::string handle)
    : m_bytes(bytes), m_handle(std::move(handle)) {
  if (space == Space::host) {
    m_data = map_file(m_handle, bytes);
    return;
  }
#if WARPSMITH_HAS_CUDA
  cudaIpcMemHandle_t code{};
  for (std::size_t i = 0; i < sizeof code; ++i)
    code.reserved[i] = static_cast<char>(std::stoi(m_handle.substr(2 * i, 2), nullptr, 16));
  void* data = nullptr;
  check_cuda("opening the checker's memory",
             cudaIpcOpenMemHandle(&data, code, cudaIpcMemLazyEnablePeerAccess));
  m_data = {data, [](void* mapped) { cudaIpcCloseMemHandle(mapped); }};
#endif
}

}  // namespace warpsmith::detail
