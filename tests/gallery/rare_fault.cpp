// Loses an element in one call of 50, as a race might.
#include <algorithm>
#include <cstddef>

extern "C" void solution(const float* input, float* output, size_t n, size_t m) {
  static int calls = 0;
  for (size_t i = 0; i < n * m; ++i) output[i] = std::max(input[i], 0.0F);
  if (n * m > 0 && n * m < 10 && ++calls % 50 == 0) output[0] = -1;
}
