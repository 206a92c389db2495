// The one way in which the ops launch kernels, and ask what a kernel can have.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

#include "warpsmith/detail/runtime/device_info.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

namespace warpsmith::detail {

/// Wider than a dim3, so that a count past a launch's limit is refused and does not wrap.
struct GridExtents {
  GridExtents(std::int64_t x, std::int64_t y = 1, std::int64_t z = 1) : x(x), y(y), z(z) {}
  GridExtents(dim3 blocks) : GridExtents(blocks.x, blocks.y, blocks.z) {}

  std::int64_t x, y, z;
};

struct Grid {
  GridExtents blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  dim3 cluster = 1;
};

/// Enqueues the kernels of one call of an op. An empty grid launches nothing.
class KernelQueue {
 public:
  KernelQueue(const char* op, cudaStream_t stream) : m_op(op), m_stream(stream) {}

  /// Those that the stream's kernels run on.
  int multiprocessors() const { return multiprocessors_of(m_op, m_stream); }
  /// The most dynamic shared memory for a kernel that has no static shared memory.
  std::size_t shared_limit() const { return device_info(m_op).shared_limit; }
  /// Of the cluster sizes that the whole GPU allows, a part of it is sure only of the portable
  /// ones.
  int cluster_limit() const {
    return multiprocessors() < device_info(m_op).multiprocessors ? 8 : 16;
  }

  Scratch scratch(std::size_t bytes) const { return {m_op, bytes, m_stream}; }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), const Grid& grid,
              const Arguments&... arguments) const {
    enqueue(Start::in_order, kernel, grid, arguments...);
  }

  /// All blocks run at once, so the kernel may synchronise its grid.
  template <class... Parameters, class... Arguments>
  void launch_cooperative(void (*kernel)(Parameters...), const Grid& grid,
                          const Arguments&... arguments) const {
    enqueue(Start::cooperative, kernel, grid, arguments...);
  }

  /// The kernel may start while the one before it runs, so it must call a `pdl_wait` function
  /// before it touches global memory.
  template <class... Parameters, class... Arguments>
  void launch_dependent(void (*kernel)(Parameters...), const Grid& grid,
                        const Arguments&... arguments) const {
    enqueue(Start::dependent, kernel, grid, arguments...);
  }

  // These are slow enough to be worth asking once for each device.

  /// On one multiprocessor.
  template <class Kernel>
  int resident_blocks(Kernel* kernel, int threads, std::size_t shared_bytes) const {
    if (shared_bytes > shared_limit()) return 0;
    prepare(kernel, shared_bytes);
    int blocks = 0;
    check_cuda(m_op, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads,
                                                                   shared_bytes));
    return blocks;
  }

  /// On the whole GPU, for a grid that has clusters.
  template <class Kernel>
  int resident_clusters(Kernel* kernel, const Grid& grid) const {
    prepare(kernel, grid.shared_bytes);
    Config config(grid, nullptr);
    int clusters = 0;
    check_cuda(m_op, cudaOccupancyMaxActiveClusters(&clusters, kernel, &config.launch));
    return clusters;
  }

  /// How many such blocks can form a cluster on the whole GPU: 1 before Hopper.
  template <class Kernel>
  int largest_cluster(Kernel* kernel, int threads, std::size_t shared_bytes = 0) const {
    if (!prepare(kernel, shared_bytes).sm90) return 1;
    check_cuda(m_op,
               cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    const Config config({16, threads, shared_bytes}, nullptr);
    int blocks = 1;
    check_cuda(m_op, cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config.launch));
    return std::max(blocks, 1);
  }

  /// Asks for that share of L1 as shared memory.
  template <class Kernel>
  void prefer_carveout(Kernel* kernel, int percent) const {
    check_cuda(m_op, cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                          percent));
  }

 private:
  enum class Start { in_order, cooperative, dependent };

  struct Config {
    Config(const Grid& grid, cudaStream_t stream)
        : launch{dim3(grid.blocks.x, grid.blocks.y, grid.blocks.z),
                 grid.threads,
                 grid.shared_bytes,
                 stream,
                 attributes,
                 0} {
      if (const auto [x, y, z] = grid.cluster; x * y * z > 1)
        add(cudaLaunchAttributeClusterDimension).clusterDim = {x, y, z};
    }
    Config(const Config&) = delete;
    Config& operator=(const Config&) = delete;

    cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
      attributes[launch.numAttrs].id = id;
      return attributes[launch.numAttrs++].val;
    }

    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t launch;
  };

  /// A kernel as it is loaded on one device.
  struct Loaded {
    /// It has clusters and the wait of a dependent launch. Code that was built for an older target
    /// lacks them, whichever GPU runs it.
    bool sm90;
    std::size_t static_bytes, dynamic_limit;
  };

  template <class Kernel>
  Loaded prepare(Kernel* kernel, std::size_t shared_bytes) const {
    return prepare_at(reinterpret_cast<const void*>(kernel), shared_bytes);
  }

  /// Lets the kernel have that much dynamic shared memory. It is hidden because each shared library
  /// has a CUDA runtime of its own, which knows only that library's kernels.
  [[gnu::visibility("hidden")]] Loaded prepare_at(const void* kernel,
                                                  std::size_t shared_bytes) const {
    static std::mutex mutex;
    static std::map<std::pair<const void*, int>, Loaded> known;
    const std::pair key{kernel, current_device(m_op)};
    const std::lock_guard lock(mutex);
    auto found = known.find(key);
    if (found == known.end()) {
      cudaFuncAttributes built{};
      check_cuda(m_op, cudaFuncGetAttributes(&built, kernel));
      const Loaded loaded{built.ptxVersion >= 90 && !portable_forced(), built.sharedSizeBytes,
                          static_cast<std::size_t>(built.maxDynamicSharedSizeBytes)};
      found = known.emplace(key, loaded).first;
    }
    Loaded& loaded = found->second;
    if (shared_bytes > loaded.dynamic_limit) {
      const std::size_t most = shared_limit() - loaded.static_bytes;
      check_cuda(m_op, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(most)));
      loaded.dynamic_limit = most;
    }
    return loaded;
  }

  template <class... Parameters, class... Arguments>
  void enqueue(Start start, void (*kernel)(Parameters...), const Grid& grid,
               const Arguments&... arguments) const {
    const auto [x, y, z] = grid.blocks;
    if (x == 0 || y == 0 || z == 0) return;
    if (x > std::numeric_limits<int>::max() || std::max(y, z) > 65535) {
      fail(m_op, ": the input needs ", x, " x ", y, " x ", z,
           " blocks, but a launch holds at most 2^31 - 1 x 65535 x 65535");
    }
    Config config(grid, m_stream);
    if (start == Start::cooperative) config.add(cudaLaunchAttributeCooperative).cooperative = 1;
    if (start == Start::dependent || grid.shared_bytes > 0) {
      if (prepare(kernel, grid.shared_bytes).sm90 && start == Start::dependent) {
        config.add(cudaLaunchAttributeProgrammaticStreamSerialization)
            .programmaticStreamSerializationAllowed = 1;
      }
    }
    check_cuda(m_op, cudaLaunchKernelEx(&config.launch, kernel, arguments...));
  }

  const char* m_op;
  cudaStream_t m_stream;
};

}  // namespace warpsmith::detail
