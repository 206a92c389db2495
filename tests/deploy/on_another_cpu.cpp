// Runs the softmax example's three libraries on each of the GPUs that it is given the
// architectures of, and prints what the stand-in driver was asked.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "warpsmith/deploy/tensor.h"

extern "C" {
void stand_in_become(int architecture, int device, int shared_limit, bool context);
const char* stand_in_take_log();
int softmax_run(const warpsmith_tensor* inputs, const warpsmith_tensor* outputs, double scale,
                CUstream_st* stream);

// From the two hosts, which are linked in where their runtimes' headers are at hand.
[[gnu::weak]] const char* host_run(const char* library, const warpsmith_tensor* tensors,
                                   float attribute, void* stream);
[[gnu::weak]] int host_open(const char* plugin, const char* runtime, bool only_open,
                            const char* name, void** engine);
[[gnu::weak]] int host_build(void* engine, const void* fields, int n_fields,
                             warpsmith_tensor* least, warpsmith_tensor* most, int inputs,
                             std::size_t* workspace, char* saved, int* size);
[[gnu::weak]] int host_load(void* engine, const char* saved, int size);
[[gnu::weak]] int host_enqueue(void* engine, warpsmith_tensor* tensors, void* workspace,
                               CUstream_st* stream);
}

namespace {

bool run_tensorrt(warpsmith_tensor* tensors) {
  void* engine = nullptr;
  std::size_t workspace = 0;
  std::array<char, 4096> saved{};
  int size = saved.size();
  return host_open("./libsoftmax_tensorrt.so", nullptr, false, "", &engine) == 0 &&
         host_build(engine, nullptr, 0, tensors, tensors, 1, &workspace, saved.data(), &size) ==
             0 &&
         host_load(engine, saved.data(), size) == 0 &&
         host_enqueue(engine, tensors, nullptr, nullptr) == 0;
}

}  // namespace

int main(int count, char** words) {
  alignas(16) std::array<float, 48> data{};
  std::array<warpsmith_tensor, 2> tensors;
  tensors.fill({data.data(), "fp32", 2, {3, 16}});
  for (const char* word : std::span(words, count).subspan(1)) {
    stand_in_become(static_cast<int>(std::strtol(word, nullptr, 10)), 0, 99 * 1024, true);
    if (softmax_run(tensors.data(), &tensors[1], 1, nullptr) != 0) return 1;
    if (host_run != nullptr &&
        host_run("./libsoftmax_onnxruntime.so", tensors.data(), 1, nullptr) != nullptr)
      return 2;
    if (host_open != nullptr && !run_tensorrt(tensors.data())) return 3;
  }
  std::fputs(stand_in_take_log(), stdout);
}
