// cuBLAS is column-major, so it sees each matrix transposed. It is opened at run time, as a wheel
// may neither link to it nor carry it.
#pragma once

#include <cublas_v2.h>
#include <dlfcn.h>

#include <string>

#include "backends/peers/status.hpp"

// The second level spells out names that cuBLAS's header defines as macros.
#define WARPSMITH_CUBLAS_TEXT(name) #name
/// That function of cuBLAS, or null.
#define WARPSMITH_CUBLAS(name)                                             \
  [] {                                                                     \
    static void* const found = cublas_symbol(WARPSMITH_CUBLAS_TEXT(name)); \
    return reinterpret_cast<decltype(&(name))>(found);                     \
  }()

namespace warpsmith::peer {

inline void* cublas_symbol(const char* name) {
  static void* const library =
      dlopen(("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str(), RTLD_NOW);
  return library == nullptr ? nullptr : dlsym(library, name);
}

inline cublasHandle_t handle() {
  static cublasHandle_t made = nullptr;
  if (made == nullptr) WARPSMITH_CUBLAS(cublasCreate)(&made);
  return made;
}

/// Calls a function of cuBLAS with the handle and these arguments, and reports how it went.
template <class Function, class... Arguments>
void call(Function* function, Arguments... arguments) {
  if (function == nullptr) {
    last_error = "cuBLAS was not found; it comes with PyTorch, and with the CUDA toolkit";
    return;
  }
  const cublasStatus_t status = function(handle(), arguments...);
  last_error =
      status == CUBLAS_STATUS_SUCCESS ? nullptr : WARPSMITH_CUBLAS(cublasGetStatusString)(status);
}

}  // namespace warpsmith::peer
