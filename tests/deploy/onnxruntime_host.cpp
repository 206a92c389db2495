// Stands in for ONNX Runtime's CUDA provider, which its CPU package lacks. It runs the first FP32
// op that a library registers for that provider, on the caller's tensors and stream.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "warpsmith/deploy/tensor.h"

struct OrtStatus {
  std::string message;
};
struct OrtValue : warpsmith_tensor {};
struct OrtTensorTypeAndShapeInfo : warpsmith_tensor {};
struct OrtKernelInfo {
  float attribute;
};
struct OrtKernelContext {
  OrtValue input;
  OrtValue output;
  void* stream;
};

namespace {

std::vector<const OrtCustomOp*> ops;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a parameter list and a statement.
/// Does the work, and reports success.
#define CALL(parameters, work)           \
  [] parameters noexcept -> OrtStatus* { \
    work;                                \
    return nullptr;                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

OrtApi make_api() {
  using Info = OrtTensorTypeAndShapeInfo;
  OrtApi api{};
  // NOLINTBEGIN(bugprone-unhandled-exception-at-new)
  api.CreateStatus = [](OrtErrorCode, const char* text) noexcept { return new OrtStatus{text}; };
  api.KernelInfoGetAttribute_int64 = [](auto...) noexcept { return new OrtStatus; };
  api.KernelInfoGetAttribute_string = [](auto...) noexcept { return new OrtStatus; };
  api.GetTensorTypeAndShape = CALL((const OrtValue* value, Info** info), *info = new Info{*value});
  // NOLINTEND(bugprone-unhandled-exception-at-new)
  api.ReleaseStatus = [](OrtStatus* status) { delete status; };
  api.ReleaseTensorTypeAndShapeInfo = [](Info* info) { delete info; };
  api.ReleaseCustomOpDomain = [](auto) {};
  api.CreateCustomOpDomain = CALL((auto...), );
  api.AddCustomOpDomain = CALL((auto...), );
  api.HasSessionConfigEntry = CALL((auto...), );
  api.AddSessionConfigEntry = CALL((auto...), );
  api.CustomOpDomain_Add = CALL((auto, auto op), ops.push_back(op));
  api.KernelInfoGetAttribute_float = CALL((auto info, auto, auto out), *out = info->attribute);
  api.KernelContext_GetInput = CALL((auto context, auto, auto out), *out = &context->input);
  api.KernelContext_GetOutput =
      CALL((auto context, auto, auto, auto, auto out), *out = &context->output);
  api.KernelContext_GetGPUComputeStream = CALL((auto context, auto out), *out = context->stream);
  api.GetTensorElementType = CALL((auto, auto out), *out = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  api.GetDimensionsCount = CALL((auto info, auto out), *out = info->rank);
  api.GetDimensions = CALL((auto info, auto out, auto count), std::copy_n(info->shape, count, out));
  api.GetTensorMutableData = CALL((auto value, auto out), *out = value->data);
  return api;
}

}  // namespace

/// For an op with one input, one output and one float attribute. Returns null, or why it failed.
extern "C" const char* host_run(const char* library, const warpsmith_tensor* tensors,
                                float attribute, void* stream) {
  static const OrtApi api = make_api();
  const OrtApiBase base{[](std::uint32_t) noexcept { return &api; }, nullptr};
  void* entry = dlsym(dlopen(library, RTLD_NOW), "RegisterCustomOps");
  if (const OrtStatus* status = reinterpret_cast<RegisterCustomOpsFn>(entry)(nullptr, &base))
    return status->message.c_str();
  const auto op = std::ranges::find_if(ops, [](const OrtCustomOp* one) {
    return one->GetExecutionProviderType(one) == std::string("CUDAExecutionProvider") &&
           one->GetInputType(one, 0) == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  });
  if (op == ops.end()) return "no op is for the CUDA provider";

  const OrtKernelInfo info{attribute};
  OrtKernelContext context{{tensors[0]}, {tensors[1]}, stream};
  void* kernel = nullptr;
  const OrtStatus* status = (*op)->CreateKernelV2(*op, &api, &info, &kernel);
  if (status == nullptr) status = (*op)->KernelComputeV2(kernel, &context);
  (*op)->KernelDestroy(kernel);
  return status != nullptr ? status->message.c_str() : nullptr;
}
