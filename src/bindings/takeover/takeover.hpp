// Puts our FP32 product under PyTorch, by redirecting its library's calls to cuBLAS.
//
// By then PyTorch has checked the arguments, broadcast them and allocated the result, so shapes,
// strides and errors stay its own on every path: eager, autograd, Inductor or a captured graph. A
// call that is passed on costs a comparison, where one through the dispatcher and Python would cost
// microseconds. And it leans only on cuBLAS's ABI, so one build serves every PyTorch.
#pragma once

#include <string>

#include "bindings/framework_allocator.hpp"
#include "bindings/takeover/tally.hpp"

namespace warpsmith::detail::takeover {

/// `library` is the path of the loaded libtorch_cuda.so, and the same in every call. With
/// `always`, which is for tests, products are taken even where that is slower.
void enable(const std::string& library, bindings::AllocateTensor allocate, bool always);
void disable();
Tally& tally();

}  // namespace warpsmith::detail::takeover
