// Memory that two processes see, on the host or on one GPU.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "warpsmith/problem/array.hpp"

namespace warpsmith::detail {

class SharedMemory {
 public:
  /// Allocates it. It must outlive those that open it. Throws OutOfMemory if there is no room.
  SharedMemory(Space space, std::size_t bytes);
  /// Opens what another process allocated.
  SharedMemory(Space space, std::size_t bytes, std::string handle);

  void* data() const { return m_data.get(); }
  std::size_t bytes() const { return m_bytes; }
  const std::string& handle() const { return m_handle; }

 private:
  std::size_t m_bytes;
  std::string m_handle;
  std::shared_ptr<void> m_owner;
  std::shared_ptr<void> m_data;
};

}  // namespace warpsmith::detail
