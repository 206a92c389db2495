// Stands in for TensorRT's builder and engine, and drives a plugin through the real interfaces.
// Given one of NVIDIA's runtimes, it finds the plugin through that runtime's own registry.
#include <NvInferRuntime.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "warpsmith/deploy/detail/c_status.hpp"
#include "warpsmith/deploy/tensor.h"
#include "warpsmith/error.hpp"

namespace {

namespace nv = nvinfer1;
using warpsmith::deploy::detail::c_status;
using warpsmith::detail::fail;
using Tensors = std::span<warpsmith_tensor>;
using Plugin = std::unique_ptr<nv::IPluginV3>;

/// In the order of nv::DataType.
constexpr std::array<const char*, 9> kTypes = {"fp32", "fp16",    "i8",   "i32", "i1",
                                               "u8",   "fp8e4nv", "bf16", "i64"};

struct Logger final : nv::ILogger, nv::ILoggerFinder {
  void log(Severity /*severity*/, const char* message) noexcept override { text += message; }
  nv::ILogger* findLogger() override { return this; }
  std::string text;
} logger;

void expect(bool holds, const char* step) {
  if (!holds) fail(step, " failed: ", logger.text);
}

/// An extent as a function of the inputs, which are known only later.
struct Extent final : nv::IDimensionExpr, nv::apiv::VDimensionExpr {
  explicit Extent(std::function<std::int64_t(Tensors)> function) : of(std::move(function)) {
    mImpl = this;
  }
  bool isConstant() const override { return false; }
  std::int64_t getConstantValue() const override { return INT64_MIN; }
  bool isSizeTensor() const override { return false; }
  std::function<std::int64_t(Tensors)> of;
};

std::int64_t value_of(const nv::IDimensionExpr& extent, Tensors inputs) {
  return static_cast<const Extent&>(extent).of(inputs);
}

struct Extents final : nv::IExprBuilder, nv::apiv::VExprBuilder {
  Extents() { mImpl = this; }

  const nv::IDimensionExpr* constant(std::int64_t value) override {
    return &made.emplace_back([value](Tensors) { return value; });
  }

  const nv::IDimensionExpr* operation(nv::DimensionOperation op, const nv::IDimensionExpr& first,
                                      const nv::IDimensionExpr& second) override {
    return &made.emplace_back([op, &first, &second](Tensors inputs) -> std::int64_t {
      using enum nv::DimensionOperation;
      const std::int64_t a = value_of(first, inputs);
      const std::int64_t b = value_of(second, inputs);
      if (op == kSUM || op == kSUB) return op == kSUM ? a + b : a - b;
      if (op == kMIN || op == kMAX) return op == kMIN ? std::min(a, b) : std::max(a, b);
      if (op == kEQUAL || op == kLESS) return op == kEQUAL ? a == b : a < b;
      return op == kPROD ? a * b : op == kFLOOR_DIV ? a / b : (a + b - 1) / b;
    });
  }

  const nv::IDimensionExpr* declareSizeTensor(std::int32_t, const nv::IDimensionExpr&,
                                              const nv::IDimensionExpr&) override {
    return nullptr;
  }

  std::deque<Extent> made;
};

nv::PluginTensorDesc desc_of(const warpsmith_tensor& tensor) {
  const auto type = std::ranges::find(kTypes, std::string_view(tensor.dtype)) - kTypes.begin();
  nv::PluginTensorDesc desc{
      {tensor.rank, {}}, static_cast<nv::DataType>(type), nv::TensorFormat::kLINEAR, 1};
  std::copy_n(tensor.shape, tensor.rank, desc.dims.d);
  return desc;
}

template <class Capability>
Capability& capability(const Plugin& plugin, nv::PluginCapabilityType type) {
  return *static_cast<Capability*>(plugin->getCapabilityInterface(type));
}

/// A clone must outlive what it came from, so that is destroyed at once.
Plugin outliving(Plugin plugin, const std::function<nv::IPluginV3*(const Plugin&)>& copy,
                 const char* step) {
  Plugin result(copy(plugin));
  expect(result != nullptr && result != plugin, step);
  return result;
}

struct Engine {
  nv::IPluginCreatorV3One* creator;
  Extents extents;
  std::vector<nv::DimsExprs> shapes;
  std::vector<nv::DataType> types;
  std::size_t inputs;
  Plugin context;
};

Plugin create(nv::IPluginCreatorV3One& creator, std::span<const nv::PluginField> fields,
              nv::TensorRTPhase phase) {
  const nv::PluginFieldCollection collection{static_cast<int>(fields.size()), fields.data()};
  Plugin plugin(creator.createPlugin("layer", &collection, phase));
  expect(plugin != nullptr, "createPlugin");
  auto& core = capability<nv::IPluginV3OneCore>(plugin, nv::PluginCapabilityType::kCORE);
  expect(core.getPluginName() == std::string(creator.getPluginName()) &&
             core.getPluginVersion() == std::string(creator.getPluginVersion()) &&
             core.getPluginNamespace() == std::string(creator.getPluginNamespace()),
         "matching the creator");
  return outliving(std::move(plugin), [](const Plugin& one) { return one->clone(); }, "clone");
}

void* open(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(dlerror());
  return library;
}

template <class Function>
Function* find(void* library, const char* name) {
  void* address = dlsym(library, name);
  expect(address != nullptr, name);
  return reinterpret_cast<Function*>(address);
}

nv::IPluginCreatorInterface* find_creator(const char* plugin, const char* runtime, bool only_open,
                                          const char* name) {
  if (runtime == nullptr) {
    void* library = open(plugin);
    find<void(nv::ILoggerFinder*)>(library, "setLoggerFinder")(&logger);
    std::int32_t count = 0;
    auto* creators =
        find<nv::IPluginCreatorInterface* const*(std::int32_t&)>(library, "getCreators")(count);
    expect(count == 1 || *name != 0, "getCreators");
    for (nv::IPluginCreatorInterface* creator : std::span(creators, count)) {
      if (*name == 0 ||
          static_cast<nv::IPluginCreatorV3One*>(creator)->getPluginName() == std::string(name))
        return creator;
    }
    return nullptr;
  }
  nv::IPluginRegistry& registry =
      *find<nv::IPluginRegistry*()>(open(runtime), "getPluginRegistry")();
  expect(registry.getCreator(name, "1") == nullptr, "starting without the plugin");
  expect((only_open ? open(plugin) : registry.loadLibrary(plugin)) != nullptr, "loadLibrary");
  return registry.getCreator(name, "1");
}

void check_formats(nv::IPluginV3OneBuild& build, std::vector<nv::DynamicPluginTensorDesc> all,
                   int inputs) {
  const int count = static_cast<int>(all.size());
  for (int at = count - 1; at >= 0; --at) {
    const auto supports = [&] {
      return build.supportsFormatCombination(at, all.data(), inputs, count - inputs);
    };
    expect(supports(), "supportsFormatCombination");
    all[at].desc.format = nv::TensorFormat::kCHW4;
    expect(!supports(), "refusing a vectorised format");
    // This also spoils it for the positions before, which must not look.
    all[at].desc = {{}, nv::DataType::kINT4, nv::TensorFormat::kLINEAR, 1};
    expect(!supports(), "refusing another type");
  }
}

}  // namespace

extern "C" {

const char* host_error() { return warpsmith::deploy::detail::last_error().c_str(); }

const char* host_take_log() {
  static std::string taken;
  taken = std::move(logger.text);
  logger.text.clear();
  return taken.c_str();
}

int host_open(const char* plugin, const char* runtime, bool only_open, const char* name,
              void** engine) {
  return c_status([&] {
    nv::IPluginCreatorInterface* creator = find_creator(plugin, runtime, only_open, name);
    expect(creator != nullptr &&
               creator->getInterfaceInfo().kind == std::string("PLUGIN CREATOR_V3ONE"),
           "getCreator");
    *engine = new Engine{static_cast<nv::IPluginCreatorV3One*>(creator)};
  });
}

void host_close(void* engine) { delete static_cast<Engine*>(engine); }

/// The builder's steps, for shapes from `least` to `most`. `saved` gets the one stored field.
int host_build(void* handle, const void* fields, int n_fields, warpsmith_tensor* least,
               warpsmith_tensor* most, int inputs, std::size_t* workspace, char* saved, int* size) {
  return c_status([&] {
    Engine& engine = *static_cast<Engine*>(handle);
    std::vector<nv::PluginField> passed;  // The ONNX parser passes only those that are declared.
    const nv::PluginFieldCollection& names = *engine.creator->getFieldNames();
    for (const auto& field : std::span(static_cast<const nv::PluginField*>(fields), n_fields)) {
      for (const auto& declared : std::span(names.fields, names.nbFields)) {
        if (std::string(field.name) == declared.name) passed.push_back(field);
      }
    }
    const Plugin plugin = create(*engine.creator, passed, nv::TensorRTPhase::kBUILD);
    auto& build = capability<nv::IPluginV3OneBuild>(plugin, nv::PluginCapabilityType::kBUILD);
    const int outputs = build.getNbOutputs();

    std::vector<nv::DataType> types(inputs);
    std::vector<nv::DimsExprs> shapes(inputs);
    std::vector<nv::DynamicPluginTensorDesc> all(inputs + outputs);
    for (int i = 0; i < inputs; ++i) {
      all[i] = {desc_of(most[i]), desc_of(least[i]).dims, desc_of(most[i]).dims,
                desc_of(most[i]).dims};
      types[i] = all[i].desc.type;
      shapes[i].nbDims = most[i].rank;
      for (int axis = 0; axis < most[i].rank; ++axis) {
        if (least[i].shape[axis] != most[i].shape[axis]) all[i].desc.dims.d[axis] = -1;
        shapes[i].d[axis] = &engine.extents.made.emplace_back(
            [i, axis](Tensors now) { return now[i].shape[axis]; });
      }
    }
    engine.inputs = inputs;
    engine.types.resize(outputs);
    engine.shapes.resize(outputs);
    expect(build.getOutputDataTypes(engine.types.data(), outputs, types.data(), inputs) == 0,
           "getOutputDataTypes");
    expect(build.getOutputShapes(shapes.data(), inputs, nullptr, 0, engine.shapes.data(), outputs,
                                 engine.extents) == 0,
           "getOutputShapes");
    for (int i = 0; i < outputs; ++i) all[inputs + i].desc.type = engine.types[i];
    check_formats(build, all, inputs);
    expect(build.configurePlugin(all.data(), inputs, &all[inputs], outputs) == 0,
           "configurePlugin");
    *workspace = build.getWorkspaceSize(all.data(), inputs, &all[inputs], outputs);

    const nv::PluginFieldCollection& stored =
        *capability<nv::IPluginV3OneRuntime>(plugin, nv::PluginCapabilityType::kRUNTIME)
             .getFieldsToSerialize();
    expect(stored.nbFields == 1 && stored.fields->type == nv::PluginFieldType::kCHAR &&
               stored.fields->length <= *size &&
               stored.fields->name == std::string("warpsmith_state"),
           "getFieldsToSerialize");
    *size = stored.fields->length;
    std::copy_n(static_cast<const char*>(stored.fields->data), *size, saved);
  });
}

/// Deserialises the engine, and makes an execution context.
int host_load(void* handle, const char* saved, int size) {
  return c_status([&] {
    Engine& engine = *static_cast<Engine*>(handle);
    const nv::PluginField field("warpsmith_state", saved, nv::PluginFieldType::kCHAR, size);
    const auto attach = [](const Plugin& one) {
      return capability<nv::IPluginV3OneRuntime>(one, nv::PluginCapabilityType::kRUNTIME)
          .attachToContext(nullptr);
    };
    engine.context = outliving(create(*engine.creator, {&field, 1}, nv::TensorRTPhase::kRUNTIME),
                               attach, "attachToContext");
  });
}

/// Fills in the outputs, which follow the inputs, from what the builder was told.
int host_infer(void* handle, warpsmith_tensor* tensors) {
  const Engine& engine = *static_cast<Engine*>(handle);
  for (std::size_t i = 0; i < engine.shapes.size(); ++i) {
    warpsmith_tensor& output = tensors[engine.inputs + i];
    output = {nullptr, kTypes[static_cast<int>(engine.types[i])], engine.shapes[i].nbDims, {}};
    for (int axis = 0; axis < output.rank; ++axis)
      output.shape[axis] = value_of(*engine.shapes[i].d[axis], {tensors, engine.inputs});
  }
  return static_cast<int>(engine.shapes.size());
}

int host_enqueue(void* handle, warpsmith_tensor* tensors, void* workspace, cudaStream_t stream) {
  return c_status([&] {
    const Engine& engine = *static_cast<Engine*>(handle);
    auto& runtime =
        capability<nv::IPluginV3OneRuntime>(engine.context, nv::PluginCapabilityType::kRUNTIME);
    const int inputs = static_cast<int>(engine.inputs);
    const int outputs = static_cast<int>(engine.shapes.size());
    std::vector<nv::PluginTensorDesc> descs;
    std::vector<void*> data;
    for (const warpsmith_tensor& tensor : Tensors(tensors, inputs + outputs)) {
      descs.push_back(desc_of(tensor));
      data.push_back(tensor.data);
    }
    expect(runtime.setTactic(0) == 0 &&
               runtime.onShapeChange(descs.data(), inputs, &descs[inputs], outputs) == 0,
           "onShapeChange");
    expect(runtime.enqueue(descs.data(), &descs[inputs], data.data(), &data[inputs], workspace,
                           stream) == 0,
           "enqueue");
  });
}
}
