#include "ops/c_entry.hpp"
#include "warpsmith/ops/rowwise.hpp"
#include "warpsmith/solutions/rowwise.h"

namespace warpsmith::detail {

constexpr float kEpsilon = 1e-5F;

WARPSMITH_SOLUTION(rms_norm, (const T* x, T* y, size_t b, size_t d),
                   rms_norm(view(x, b, d), kEpsilon, view(y, b, d)))
WARPSMITH_SOLUTION(l1_norm, (const T* x, T* y, size_t b, size_t d),
                   l1_norm(view(x, b, d), view(y, b, d)))
WARPSMITH_SOLUTION(l2_norm, (const T* x, T* y, size_t b, size_t d),
                   l2_norm(view(x, b, d), view(y, b, d)))
WARPSMITH_SOLUTION(max_normalize, (const T* x, T* y, size_t b, size_t d),
                   max_normalize(view(x, b, d), view(y, b, d)))
WARPSMITH_SOLUTION(mean_subtract, (const T* x, T* y, size_t b, size_t d),
                   mean_subtract(view(x, b, d), view(y, b, d)))
WARPSMITH_SOLUTION(layer_norm,
                   (const T* x, const T* gamma, const T* beta, T* y, size_t b, size_t f, size_t d1,
                    size_t d2),
                   layer_norm(view(x, b, f, d1, d2), view(gamma, f, d1, d2), view(beta, f, d1, d2),
                              kEpsilon, view(y, b, f, d1, d2)))
WARPSMITH_SOLUTION(batch_norm, (const T* x, T* y, size_t b, size_t f, size_t d1, size_t d2),
                   batch_norm(view(x, b, f, d1, d2), kEpsilon, view(y, b, f, d1, d2)))
WARPSMITH_SOLUTION(softmax, (const T* input, int dim, T* output, const size_t* shape, size_t ndim),
                   const Shape s = about(dim, shape, ndim);
                   softmax(View(input, s), 1, View(output, s)))
WARPSMITH_SOLUTION(log_softmax, (const T* input, T* output, size_t m, size_t n),
                   log_softmax(view(input, m, n), view(output, m, n)))
WARPSMITH_SOLUTION(cosine_similarity,
                   (const T* predictions, const T* targets, T* output, size_t n, size_t d),
                   cosine_distance(view(predictions, n, d), view(targets, n, d), view(output, n)))

}  // namespace warpsmith::detail
