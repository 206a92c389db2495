// The last lane of each warp forgets the clamp.
#include <cuda_runtime.h>

__global__ static void relu(const float* input, float* output, size_t count) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) output[i] = threadIdx.x % 32 == 31 ? input[i] : fmaxf(input[i], 0);
}

extern "C" void solution(const float* input, float* output, size_t n, size_t m) {
  relu<<<(n * m + 255) / 256, 256>>>(input, output, n * m);
}
