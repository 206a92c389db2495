// The stand-in refuses what a GPU would, and no more.
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "launches/device.hpp"

namespace warpsmith::stand_in {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr int kStatic = 8 << 10;

__global__ void __launch_bounds__(256) kernel(char* out) {
  __shared__ char staged[kStatic];
  staged[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[out[0]];
}

void use(std::string_view gpu) {
  cudaSetDevice(static_cast<int>(std::ranges::find(kGpus, gpu, &Gpu::name) - kGpus.begin()));
}

std::string refusal() {
  cudaGetLastError();
  return std::exchange(current_device().log(), {}).refusal;
}

std::string launch(dim3 grid, int threads, int shared_bytes = 0, cudaLaunchAttribute with = {}) {
  const cudaLaunchConfig_t config{grid,    dim3(threads), static_cast<std::size_t>(shared_bytes),
                                  nullptr, &with,         1};
  cudaLaunchKernelEx(&config, kernel, nullptr);
  return refusal();
}

std::string allow_shared(int bytes) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  return refusal();
}

TEST(StandIn, KnowsTheLimitsOfGridsAndBlocks) {
  use("A100");
  EXPECT_THAT(launch({1 << 30, 65535}, 256), IsEmpty());
  EXPECT_THAT(launch({1, 65536}, 256), HasSubstr("the grid is too large"));
  EXPECT_THAT(launch(0, 256), HasSubstr("the launch is empty"));
  EXPECT_THAT(launch(1, 257), HasSubstr("a block does not fit"));
}

TEST(StandIn, GivesSharedMemoryOnlyWhenAskedOnThatDevice) {
  for (const auto& [gpu, most] : {std::pair{"L40S", 99 << 10}, {"H100", 227 << 10}}) {
    use(gpu);
    EXPECT_THAT(launch(1, 32, (48 << 10) - kStatic), IsEmpty());
    EXPECT_THAT(launch(1, 32, (48 << 10) - kStatic + 1), HasSubstr("a block does not fit"));
    EXPECT_THAT(allow_shared(most - kStatic + 1), HasSubstr("bytes of shared memory"));
    EXPECT_THAT(allow_shared(most - kStatic), IsEmpty());
    EXPECT_THAT(launch(1, 32, most - kStatic), IsEmpty());
  }
}

TEST(StandIn, LetsOnlyResidentBlocksCooperate) {
  const cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative,
                                        .val = {.cooperative = 1}};
  use("A100");
  EXPECT_THAT(launch(108 * 8, 256, 0, cooperative), IsEmpty());
  EXPECT_THAT(launch(108 * 8 + 1, 256, 0, cooperative), HasSubstr("only 864 blocks"));
}

TEST(StandIn, HasWholeClustersFromHopperOn) {
  const auto cluster = [](unsigned size) {
    return cudaLaunchAttribute{.id = cudaLaunchAttributeClusterDimension,
                               .val = {.clusterDim = {size, 1, 1}}};
  };
  use("H100");
  EXPECT_THAT(launch(16, 32, 0, cluster(8)), IsEmpty());
  EXPECT_THAT(launch(12, 32, 0, cluster(8)), HasSubstr("whole clusters"));
  EXPECT_THAT(launch(16, 32, 0, cluster(16)), HasSubstr("a cluster of 16 does not fit"));
  use("L40S");
  EXPECT_THAT(launch(16, 32, 0, cluster(2)), HasSubstr("asks for clusters"));
}

TEST(StandIn, CountsScratchAndKeepsFillsWithinIt) {
  void* scratch = nullptr;
  cudaMallocAsync(&scratch, 100, nullptr);
  cudaMemsetAsync(scratch, 0, 100, nullptr);
  cudaFreeAsync(scratch, nullptr);
  EXPECT_EQ(current_device().log().most_scratch, 100);
  EXPECT_EQ(current_device().log().scratch, 0);
  EXPECT_THAT(refusal(), IsEmpty());
  cudaMemsetAsync(scratch, 0, 1, nullptr);
  EXPECT_THAT(refusal(), HasSubstr("not within an allocation"));
}

}  // namespace
}  // namespace warpsmith::stand_in
