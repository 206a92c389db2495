#include <cub/device/device_radix_sort.cuh>

#include "ops/sort/radix_sort.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith::detail {

void radix_sort(const char* op, In<int> keys, View<int> sorted, cudaStream_t stream) {
  std::size_t bytes = 0;
  const auto run = [&](void* storage) {
    check_cuda(op, cub::DeviceRadixSort::SortKeys(storage, bytes, keys.data, sorted.data,
                                                  keys.size(), 0, 32, stream));
  };
  run(nullptr);
  const Scratch storage(op, bytes, stream);
  run(storage.data());
}

}  // namespace warpsmith::detail
