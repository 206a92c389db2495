// An ONNX Runtime custom op for any bundle. It translates that runtime's types, and leaves the
// rest to Node.
#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <utility>

#include "warpsmith/deploy/detail/node.hpp"

namespace warpsmith::deploy::detail::onnxruntime {

/// That of ONNX Runtime 1.17. Later releases serve it too, whichever headers were used.
inline constexpr std::uint32_t kApiVersion = 17;
static_assert(ORT_API_VERSION >= kApiVersion, "ONNX Runtime 1.17 or later is needed");

inline ONNXTensorElementDataType to_onnx(const ElementType& type) {
  static constexpr std::array<std::pair<std::string_view, ONNXTensorElementDataType>, 15> kTypes = {
      {{"i1", ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL},
       {"i8", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8},
       {"i16", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16},
       {"i32", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
       {"i64", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
       {"u8", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8},
       {"u16", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16},
       {"u32", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32},
       {"u64", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64},
       {"fp8e4nv", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN},
       {"fp8e5", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2},
       {"fp16", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16},
       {"bf16", ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16},
       {"fp32", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
       {"fp64", ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE}}};
  for (const auto& [name, onnx] : kTypes) {
    if (name == type.name) return onnx;
  }
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

/// Turns statuses into exceptions and back.
struct Api {
  bool succeeds(OrtStatus* status) const {
    if (status != nullptr) calls->ReleaseStatus(status);
    return status == nullptr;
  }

  void check(OrtStatus* status) const {
    if (status == nullptr) return;
    const std::string message = calls->GetErrorMessage(status);
    calls->ReleaseStatus(status);
    fail(message);
  }

  template <class Work>
  OrtStatus* status(const std::string& name, Work work) const noexcept {
    try {
      named(name, work);
      return nullptr;
    } catch (const std::exception& error) {
      return calls->CreateStatus(ORT_FAIL, error.what());
    }
  }

  const OrtApi* calls;
};

/// One node of a graph.
class Instance {
 public:
  Instance(Api api, const OrtKernelInfo* info, const std::shared_ptr<const Program>& program,
           int variant, bool on_device)
      : m_api(api),
        m_node(program, attributes(api, info, interface_of(*program))),
        m_variant(variant) {
    if (!on_device) m_stage.emplace();
  }

  OrtStatus* compute(OrtKernelContext* context) const noexcept {
    return m_api.status(m_node.program().bundle().name, [&] {
      std::vector<Tensor> inputs(m_node.interface().inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = input(context, i);
      std::vector<Tensor> outputs = m_node.infer(inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        OrtValue* value = nullptr;
        m_api.check(m_api.calls->KernelContext_GetOutput(context, i, outputs[i].shape,
                                                         outputs[i].rank, &value));
        if (value == nullptr) fail("the graph leaves out ", m_node.interface().outputs[i].name);
        m_api.check(m_api.calls->GetTensorMutableData(value, &outputs[i].data));
      }
      if (m_stage) return m_stage->run(m_node, inputs, outputs);
      void* stream = nullptr;
      m_api.check(m_api.calls->KernelContext_GetGPUComputeStream(context, &stream));
      m_node.run(inputs, outputs, nullptr, static_cast<CUstream_st*>(stream));
    });
  }

 private:
  static std::optional<std::string> text(Api api, const OrtKernelInfo* info, const char* name) {
    std::size_t size = 0;
    if (!api.succeeds(api.calls->KernelInfoGetAttribute_string(info, name, nullptr, &size)))
      return std::nullopt;
    std::string value(size, '\0');
    api.check(api.calls->KernelInfoGetAttribute_string(info, name, value.data(), &size));
    return value.substr(0, value.find('\0'));
  }

  /// TensorRT's parser passes a list of one as it does a number, so that is one here too.
  static std::optional<Number> number(Api api, const OrtKernelInfo* info, const char* name) {
    const OrtApi& calls = *api.calls;
    std::int64_t whole = 0;
    float real = 0;
    if (api.succeeds(calls.KernelInfoGetAttribute_int64(info, name, &whole))) return whole;
    if (api.succeeds(calls.KernelInfoGetAttribute_float(info, name, &real))) return double{real};
    if (text(api, info, name)) fail("the attribute ", name, " is a string, but must be a number");
    const auto only_item = [&](auto get, auto* item) {
      std::size_t size = 0;
      if (!api.succeeds(get(info, name, nullptr, &size)) || size == 0) return false;
      if (size > 1) fail("the attribute ", name, " is a list, but must be a number");
      api.check(get(info, name, item, &size));
      return true;
    };
    if (only_item(calls.KernelInfoGetAttributeArray_int64, &whole)) return whole;
    if (only_item(calls.KernelInfoGetAttributeArray_float, &real)) return double{real};
    OrtAllocator* allocator = nullptr;
    api.check(calls.GetAllocatorWithDefaultOptions(&allocator));
    OrtValue* tensor = nullptr;
    if (!api.succeeds(calls.KernelInfoGetAttribute_tensor(info, name, allocator, &tensor)))
      return std::nullopt;
    calls.ReleaseValue(tensor);
    fail("the attribute ", name, " is a tensor, but must be a number");
  }

  static Attributes attributes(Api api, const OrtKernelInfo* info, const Interface& node) {
    // TensorRT would look for another plugin.
    for (const auto& [key, own] :
         {std::pair{"plugin_version", node.version}, std::pair{"plugin_namespace", node.space}}) {
      if (const std::string wanted = text(api, info, key).value_or(own); wanted != own)
        fail("the node's ", key, " is '", wanted, "', but this library's is '", own, "'");
    }
    Attributes values;
    for (const Interface::Attribute& attribute : node.attributes) {
      if (const std::optional<Number> value = number(api, info, attribute.name.c_str()))
        values[attribute.name] = *value;
    }
    return values;
  }

  Tensor input(const OrtKernelContext* context, std::size_t index) const {
    const OrtApi& calls = *m_api.calls;
    const OrtValue* value = nullptr;
    m_api.check(calls.KernelContext_GetInput(context, index, &value));
    if (value == nullptr) fail("the graph leaves out ", m_node.interface().inputs[index].name);
    OrtTensorTypeAndShapeInfo* info = nullptr;
    m_api.check(calls.GetTensorTypeAndShape(value, &info));
    const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(calls.ReleaseTensorTypeAndShapeInfo)>
        owner(info, calls.ReleaseTensorTypeAndShapeInfo);

    const ElementType& type = *m_node.interface().types[m_variant][index];
    ONNXTensorElementDataType given{};
    m_api.check(calls.GetTensorElementType(info, &given));
    if (given != to_onnx(type))
      fail(m_node.interface().inputs[index].name, " must be ", type.name,
           " beside the other inputs");
    std::size_t rank = 0;
    m_api.check(calls.GetDimensionsCount(info, &rank));
    std::vector<std::int64_t> shape(rank);
    m_api.check(calls.GetDimensions(info, shape.data(), rank));
    void* data = nullptr;
    m_api.check(calls.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
    return make_tensor(data, type, shape);
  }

  Api m_api;
  Node m_node;
  int m_variant;
  std::optional<HostStage> m_stage;
};

/// One variant under one provider.
class CustomOp : public OrtCustomOp {
 public:
  CustomOp(std::shared_ptr<const Program> program, int variant, bool on_device)
      : OrtCustomOp{}, m_program(std::move(program)), m_variant(variant), m_on_device(on_device) {
    using Self = const OrtCustomOp*;
    version = kApiVersion;
    GetName = [](Self op) { return self(op).m_interface.name.c_str(); };
    GetExecutionProviderType = [](Self op) -> const char* {
      return self(op).m_on_device ? "CUDAExecutionProvider" : "CPUExecutionProvider";
    };
    GetInputTypeCount = [](Self op) { return self(op).m_interface.inputs.size(); };
    GetOutputTypeCount = [](Self op) { return self(op).m_interface.outputs.size(); };
    GetInputType = [](Self op, std::size_t i) { return self(op).type(i); };
    GetOutputType = [](Self op, std::size_t i) {
      return self(op).type(self(op).m_interface.inputs.size() + i);
    };
    GetInputCharacteristic = [](Self, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
    GetOutputCharacteristic = GetInputCharacteristic;
    GetInputMemoryType = [](Self, std::size_t) { return OrtMemTypeDefault; };
    GetStartVersion = [](Self) { return 1; };
    GetEndVersion = [](Self) { return INT32_MAX; };
    CreateKernelV2 = [](Self op, const OrtApi* calls, const OrtKernelInfo* info, void** kernel) {
      const CustomOp& that = self(op);
      return Api{calls}.status(that.m_interface.name, [&] {
        *kernel = new Instance({calls}, info, that.m_program, that.m_variant, that.m_on_device);
      });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return static_cast<const Instance*>(kernel)->compute(context);
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Instance*>(kernel); };
  }

 private:
  static const CustomOp& self(const OrtCustomOp* op) { return static_cast<const CustomOp&>(*op); }
  ONNXTensorElementDataType type(std::size_t i) const {
    return to_onnx(*m_interface.types[m_variant][i]);
  }

  std::shared_ptr<const Program> m_program;
  const Interface& m_interface = interface_of(*m_program);
  int m_variant;
  bool m_on_device;
};

/// ONNX Runtime takes each domain once in a session, and every library may have the same. So the
/// libraries share one, which the first leaves in the session's options for the others to find.
class Registration {
 public:
  Registration(Api api, OrtSessionOptions* options) : m_api(api), m_options(options) {}

  void add(const Program& program, std::deque<CustomOp>& ops) const {
    const Interface& node = interface_of(program);
    const std::string checksum = std::to_string(program.bundle().checksum);
    // A key may have only 128 characters.
    const std::string key =
        "warpsmith.op." + std::to_string(std::hash<std::string>{}(node.domain + ":" + node.name));
    if (const std::optional<std::string> earlier = entry(key)) {
      if (*earlier == checksum) return;
      fail("another library has a different op named ", node.name, "; give one another `node`");
    }
    OrtCustomOpDomain* shared = domain(node.domain);
    for (CustomOp& op : ops) m_api.check(m_api.calls->CustomOpDomain_Add(shared, &op));
    m_api.check(m_api.calls->AddSessionConfigEntry(m_options, key.c_str(), checksum.c_str()));
  }

 private:
  std::optional<std::string> entry(const std::string& key) const {
    int found = 0;
    m_api.check(m_api.calls->HasSessionConfigEntry(m_options, key.c_str(), &found));
    if (found == 0) return std::nullopt;
    std::array<char, 32> value{};
    std::size_t size = value.size();
    m_api.check(m_api.calls->GetSessionConfigEntry(m_options, key.c_str(), value.data(), &size));
    return value.data();
  }

  OrtCustomOpDomain* domain(const std::string& name) const {
    const std::string key = "warpsmith.domain." + name;
    if (const std::optional<std::string> address = entry(key))
      // NOLINTNEXTLINE(performance-no-int-to-ptr): options hold only text.
      return reinterpret_cast<OrtCustomOpDomain*>(std::stoull(*address));
    OrtCustomOpDomain* made = nullptr;
    m_api.check(m_api.calls->CreateCustomOpDomain(name.c_str(), &made));
    // Nothing tells a library when the options and their sessions are gone.
    static std::mutex mutex;
    static std::vector<std::shared_ptr<OrtCustomOpDomain>> kept;
    const std::lock_guard lock(mutex);
    kept.emplace_back(made, m_api.calls->ReleaseCustomOpDomain);
    m_api.check(m_api.calls->AddCustomOpDomain(m_options, made));
    const std::string address = std::to_string(reinterpret_cast<std::uintptr_t>(made));
    m_api.check(m_api.calls->AddSessionConfigEntry(m_options, key.c_str(), address.c_str()));
    return made;
  }

  Api m_api;
  OrtSessionOptions* m_options;
};

/// The ops of a bundle, which must outlive every session that uses them.
struct Ops {
  explicit Ops(std::span<const std::byte> bundle)
      : program(std::make_shared<const Program>(bundle)) {
    for (const bool on_device : {true, false}) {
      for (int variant = 0; variant < std::ssize(program->bundle().variants); ++variant)
        all.emplace_back(program, variant, on_device);
    }
  }

  std::shared_ptr<const Program> program;
  std::deque<CustomOp> all;
};

/// For `RegisterCustomOps`. A library's bundles never change, so the ops are made once.
inline OrtStatus* register_ops(Bundles bundles, OrtSessionOptions* options,
                               const OrtApiBase* base) noexcept {
  const Api api{base->GetApi(kApiVersion)};
  if (api.calls == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "this op needs ONNX Runtime 1.17 or later");
  return api.status("warpsmith", [&] {
    static std::deque<Ops> made(bundles.begin(), bundles.end());
    for (Ops& ops : made) Registration(api, options).add(*ops.program, ops.all);
  });
}

}  // namespace warpsmith::deploy::detail::onnxruntime
