/* The elementwise ops of the three common forms. Their declarations in C++ (ops/elementwise.hpp)
 * and C (solutions/elementwise.h), their C entry points and their bindings are made from these. */
#ifndef WARPSMITH_ELEMENTWISE_LIST_H
#define WARPSMITH_ELEMENTWISE_LIST_H

/* clang-format off */

/* Of x. */
#define WARPSMITH_UNARY_OPS(X) \
  X(relu)          /* max(x, 0) */ \
  X(selu)          /* elu with the self-normalising constants */ \
  X(sigmoid)       /* 1 / (1 + exp(-x)) */ \
  X(hard_sigmoid)  /* clamp(x + 3, 0, 6) / 6 */ \
  X(soft_plus)     /* ln(1 + exp(x)), or x itself above 20 */ \
  X(swish)         /* x * sigmoid(x) */ \
  X(tanh)          /* the hyperbolic tangent */

/* Of x and a scalar, which is named. */
#define WARPSMITH_SCALAR_OPS(X) \
  X(leaky_relu, alpha)  /* x if x > 0, else alpha * x */

/* Of two arrays of one shape, which are named. p is a prediction and t its target. */
#define WARPSMITH_BINARY_OPS(X) \
  X(vector_addition, a, b)             /* a + b */ \
  X(hinge_loss, predictions, targets)  /* max(0, 1 - p * t) */ \
  X(huber_loss, predictions, targets)  /* with d = |p - t|: d * d / 2 if d < 1, else d - 0.5 */ \
  X(kl_loss, predictions, targets)     /* t * (ln t - ln p) where t > 0, else 0, */ \
                                       /* with p and t raised to at least 1e-10 */

/* clang-format on */

#endif
