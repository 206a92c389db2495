#include "core/memory.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <limits>
#include <thread>

#include "warpsmith/problem/loops.hpp"

#if WARPSMITH_HAS_CUDA
#include "warpsmith/detail/runtime/status.hpp"
#endif

namespace warpsmith {
namespace {

using Memory = std::unique_ptr<void, void (*)(void*)>;

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;  // As cudaMalloc's.
  void* data = nullptr;
  return posix_memalign(&data, kAlignment, bytes) == 0 ? data : nullptr;
}

detail::HostAllocator host_allocator{allocate_aligned, std::free};

Memory allocate(Space space, std::size_t bytes) {
  void* data = nullptr;
  if (space == Space::host) {
    data = host_allocator.allocate(std::max<std::size_t>(bytes, 1));
    if (data != nullptr) return {data, host_allocator.release};
  } else {
#if WARPSMITH_HAS_CUDA
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status != cudaErrorMemoryAllocation) {
      detail::check_cuda("buffer", status);
      return {data, [](void* memory) { cudaFree(memory); }};
    }
    cudaGetLastError();
#else
    detail::fail("buffer: this build has no CUDA, so it has no device memory");
#endif
  }
  throw detail::OutOfMemory(fmt::format("the {} has no room for {} more bytes",
                                        space == Space::host ? "host" : "GPU", bytes));
}

Array checked_array(DType dtype, Index size, Space space) {
  if (size < 0 || size > Index{1} << 56)
    detail::fail("buffer: the size is ", size, ", but must be from 0 to 2^56");
  return {nullptr, size, dtype, space};
}

std::vector<double> values_in(const Array& array) {
  const Buffer copy = detail::copy_to(Space::host, array);
  std::vector<double> values(array.size);
  for (Index i = 0; i < array.size; ++i) values[i] = copy.array().get(i);
  return values;
}

}  // namespace

Buffer::Buffer(DType dtype, Index size, Space space)
    : m_array(checked_array(dtype, size, space)), m_memory(allocate(space, m_array.bytes())) {
  m_array.data = m_memory.get();
}

void Buffer::set(const std::vector<double>& values, Index first) {
  const auto count = static_cast<Index>(values.size());
  if (first < 0 || count > size() - first) {
    detail::fail("buffer: ", count, " values from index ", first, " do not fit in ", size(),
                 " elements");
  }
  const Buffer staged(m_array.dtype, count);
  for (Index i = 0; i < count; ++i) staged.array().set(i, values[i]);
  detail::copy_array(detail::slice(m_array, first, count), staged.array());
}

std::vector<double> Buffer::values() const { return values_in(m_array); }

std::string Buffer::preview(Index count) const { return detail::preview(m_array, count); }

namespace detail {

std::string_view name_of(DType dtype) {
  constexpr std::string_view kNames[] = {"f32", "f16", "bf16", "f64", "i8",
                                         "u8",  "i32", "u32",  "u64", "i64"};
  return kNames[static_cast<int>(dtype)];
}

void copy_bytes(void* to, Space to_space, const void* from, Space from_space, std::size_t bytes) {
  if (bytes == 0) return;
  if (to_space == Space::host && from_space == Space::host) {
    std::memcpy(to, from, bytes);
    return;
  }
#if WARPSMITH_HAS_CUDA
  check_cuda("copy", cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
#endif
}

void use_host_allocator(HostAllocator allocator) { host_allocator = allocator; }

void set_bytes(void* to, Space space, unsigned char value, std::size_t bytes) {
  if (bytes == 0) return;
  if (space == Space::host) {
    std::memset(to, value, bytes);
    return;
  }
#if WARPSMITH_HAS_CUDA
  check_cuda("fill", cudaMemsetAsync(to, value, bytes));
#endif
}

Array slice(const Array& array, Index first, Index count) {
  return {static_cast<char*>(array.data) + first * size_of(array.dtype), count, array.dtype,
          array.space};
}

void copy_array(const Array& to, const Array& from) {
  copy_bytes(to.data, to.space, from.data, from.space, from.bytes());
}

Buffer copy_to(Space space, const Array& from) {
  Buffer copy(from.dtype, from.size, space);
  copy_array(copy.array(), from);
  return copy;
}

std::string preview(const Array& array, Index count) {
  const Index shown = std::clamp<Index>(count, 0, array.size);
  const char* more = shown == array.size ? "" : shown == 0 ? "..." : ", ...";
  return fmt::format("[{:.6g}{}]", fmt::join(values_in(slice(array, 0, shown)), ", "), more);
}

std::size_t available_host_bytes() {
  std::size_t bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (std::size_t kibibytes = 0; word == "MemAvailable:" && meminfo >> kibibytes)
      bytes = kibibytes * 1024;
  }
  if (std::size_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    bytes = std::min(bytes, limit);
  return bytes;
}

void split_on_host(Index count, Index cost_each, const std::function<void(Index, Index)>& run) {
  constexpr Index kWorthAThread = 1 << 15;
  const Index most = std::max(std::thread::hardware_concurrency(), 1U);
  const Index pieces =
      std::clamp<Index>(count * cost_each / kWorthAThread, 1, std::min(most, count));
  std::vector<std::future<void>> others;
  for (Index piece = 1; piece < pieces; ++piece) {
    others.push_back(std::async(std::launch::async, std::cref(run), count * piece / pieces,
                                count * (piece + 1) / pieces));
  }
  run(0, count / pieces);
  for (std::future<void>& other : others) other.get();
}

void* Workspace::take_bytes(Index bytes) {
  if (m_used == m_blocks.size()) {
    m_blocks.emplace_back(DType::u8, bytes, m_space);
  } else if (m_blocks[m_used].size() < bytes) {
    m_blocks[m_used] = Buffer(DType::u8, bytes, m_space);
  }
  return m_blocks[m_used++].data();
}

}  // namespace detail
}  // namespace warpsmith
