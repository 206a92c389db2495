// Needs a temporary that no machine has room for, but only for large arrays.
#include <algorithm>
#include <cstddef>
#include <vector>

extern "C" void solution(const float* input, float* output, size_t n, size_t m) {
  static std::vector<float> temporary;
  temporary.resize(n * m > 100'000 ? size_t{1} << 58 : 1);
  for (size_t i = 0; i < n * m; ++i) output[i] = std::max(input[i], 0.0F);
}
