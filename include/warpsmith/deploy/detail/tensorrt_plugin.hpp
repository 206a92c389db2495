// The IPluginV3 for any bundle. It translates TensorRT's types, and leaves the rest to Node.
#pragma once

#include <NvInferRuntime.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <utility>

#include "warpsmith/deploy/detail/node.hpp"

namespace warpsmith::deploy::detail::tensorrt {

namespace nv = nvinfer1;

inline std::atomic<nv::ILoggerFinder*> logger_finder;

inline void report(nv::ILogger::Severity severity, const std::string& text) {
  nv::ILoggerFinder* finder = logger_finder;
  if (nv::ILogger* logger = finder != nullptr ? finder->findLogger() : nullptr) {
    logger->log(severity, text.c_str());
  } else {
    std::fprintf(stderr, "%s\n", text.c_str());
  }
}

/// TensorRT's calls cannot throw: this logs the reason, and returns -1 rather than 0.
template <class Work>
std::int32_t status(const std::string& name, Work work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    report(nv::ILogger::Severity::kERROR, name + ": " + error.what());
    return -1;
  }
}

inline constexpr std::array<std::pair<nv::DataType, std::string_view>, 9> kTypes = {
    {{nv::DataType::kFLOAT, "fp32"},
     {nv::DataType::kHALF, "fp16"},
     {nv::DataType::kBF16, "bf16"},
     {nv::DataType::kFP8, "fp8e4nv"},
     {nv::DataType::kINT8, "i8"},
     {nv::DataType::kINT32, "i32"},
     {nv::DataType::kINT64, "i64"},
     {nv::DataType::kUINT8, "u8"},
     {nv::DataType::kBOOL, "i1"}}};

inline const ElementType* find_type(nv::DataType type) {
  const auto* found = std::ranges::find(kTypes, type, &decltype(kTypes)::value_type::first);
  return found != kTypes.end() ? &element_type(found->second) : nullptr;
}

inline const ElementType& from_tensorrt(nv::DataType type) {
  if (const ElementType* found = find_type(type)) return *found;
  fail("TensorRT's data type ", static_cast<int>(type), " is none of Triton's");
}

inline nv::DataType to_tensorrt(const ElementType& type) {
  const auto* found = std::ranges::find(kTypes, type.name, &decltype(kTypes)::value_type::second);
  if (found == kTypes.end()) fail("TensorRT has no type for ", type.name);
  return found->first;
}

inline Tensor as_tensor(const void* data, nv::DataType type, const nv::Dims& dims) {
  return make_tensor(data, from_tensorrt(type), {dims.d, static_cast<std::size_t>(dims.nbDims)});
}

/// The algebra of extents that are known only when the engine runs.
struct Symbols {
  using Symbol = const nv::IDimensionExpr*;

  Symbol constant(const Number& value) const { return made(builder.constant(as_whole(value))); }
  int rank(int input) const { return inputs[input].nbDims; }
  Symbol extent(int input, int axis) const { return inputs[input].d[axis]; }

  static Symbol sm_count() { fail("an output's shape depends on the GPU"); }

  Symbol apply(Op op, Symbol a, Symbol b) const {
    using enum nv::DimensionOperation;
    static constexpr std::array kFromAdd = {kSUM, kSUB, kPROD,  kFLOOR_DIV, kCEIL_DIV,
                                            kMIN, kMAX, kEQUAL, kLESS};
    if (op >= Op::divide) fail("an output's shape is computed with floats");
    return made(
        builder.operation(kFromAdd[static_cast<int>(op) - static_cast<int>(Op::add)], *a, *b));
  }

  static Symbol made(Symbol symbol) {
    if (symbol == nullptr) fail("TensorRT refused a step in an output's shape");
    return symbol;
  }

  const nv::DimsExprs* inputs;
  nv::IExprBuilder& builder;
};

/// The one field that an engine stores.
inline constexpr const char* kStateField = "warpsmith_state";

class Plugin final : public nv::IPluginV3,
                     public nv::IPluginV3OneCore,
                     public nv::IPluginV3OneBuild,
                     public nv::IPluginV3OneRuntime {
 public:
  explicit Plugin(Node node) : m_node(std::move(node)) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  nv::IPluginCapability* getCapabilityInterface(nv::PluginCapabilityType type) noexcept override {
    if (type == nv::PluginCapabilityType::kBUILD) return static_cast<nv::IPluginV3OneBuild*>(this);
    if (type == nv::PluginCapabilityType::kCORE) return static_cast<nv::IPluginV3OneCore*>(this);
    return static_cast<nv::IPluginV3OneRuntime*>(this);
  }

  nv::IPluginV3* clone() noexcept override {
    Plugin* copy = nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guard` catches it.
    guard([&] { copy = new Plugin(m_node); });
    return copy;
  }

  const char* getPluginName() const noexcept override { return m_interface.name.c_str(); }
  const char* getPluginVersion() const noexcept override { return m_interface.version.c_str(); }
  const char* getPluginNamespace() const noexcept override { return m_interface.space.c_str(); }

  std::int32_t getNbOutputs() const noexcept override { return std::ssize(m_interface.outputs); }

  std::int32_t getOutputDataTypes(nv::DataType* outputs, std::int32_t n_outputs,
                                  const nv::DataType* inputs,
                                  std::int32_t n_inputs) const noexcept override {
    return guard([&] {
      check_counts(n_inputs, n_outputs);
      std::vector<const ElementType*> types(n_inputs);
      for (int i = 0; i < n_inputs; ++i) types[i] = &from_tensorrt(inputs[i]);
      for (const ElementType* type : m_node.output_types(types)) *outputs++ = to_tensorrt(*type);
    });
  }

  std::int32_t getOutputShapes(const nv::DimsExprs* inputs, std::int32_t n_inputs,
                               const nv::DimsExprs* /*shape_inputs*/, std::int32_t /*n_shapes*/,
                               nv::DimsExprs* outputs, std::int32_t n_outputs,
                               nv::IExprBuilder& builder) noexcept override {
    return guard([&] {
      check_counts(n_inputs, n_outputs);
      for (int i = 0; i < n_outputs; ++i) {
        const auto shape = m_node.output_shape(i, Symbols{inputs, builder});
        outputs[i].nbDims = std::ssize(shape);
        std::ranges::copy(shape, outputs[i].d);
      }
    });
  }

  bool supportsFormatCombination(std::int32_t position, const nv::DynamicPluginTensorDesc* tensors,
                                 std::int32_t /*n_inputs*/,
                                 std::int32_t /*n_outputs*/) noexcept override {
    bool supported = false;
    guard([&] {
      // Those past `position` are not set yet.
      std::vector<const ElementType*> types(position + 1);
      for (int i = 0; i <= position; ++i) types[i] = find_type(tensors[i].desc.type);
      supported =
          tensors[position].desc.format == nv::TensorFormat::kLINEAR && m_node.accepts(types);
    });
    return supported;
  }

  std::int32_t configurePlugin(const nv::DynamicPluginTensorDesc* inputs, std::int32_t n_inputs,
                               const nv::DynamicPluginTensorDesc* /*outputs*/,
                               std::int32_t n_outputs) noexcept override {
    // getWorkspaceSize cannot fail, so whatever would make it fail is reported here.
    return guard([&] {
      check_counts(n_inputs, n_outputs);
      workspace_bytes(inputs, n_inputs);
    });
  }

  std::size_t getWorkspaceSize(const nv::DynamicPluginTensorDesc* inputs, std::int32_t n_inputs,
                               const nv::DynamicPluginTensorDesc* /*outputs*/,
                               std::int32_t /*n_outputs*/) const noexcept override {
    std::size_t bytes = 0;
    guard([&] { bytes = workspace_bytes(inputs, n_inputs); });
    return bytes;
  }

  /// Loads the code, so that enqueue never has to, and can be captured in a CUDA graph.
  nv::IPluginV3* attachToContext(nv::IPluginResourceContext* /*context*/) noexcept override {
    return guard([&] { m_node.program().load(); }) == 0 ? clone() : nullptr;
  }

  std::int32_t onShapeChange(const nv::PluginTensorDesc* /*inputs*/, std::int32_t n_inputs,
                             const nv::PluginTensorDesc* /*outputs*/,
                             std::int32_t n_outputs) noexcept override {
    return guard([&] { check_counts(n_inputs, n_outputs); });
  }

  std::int32_t enqueue(const nv::PluginTensorDesc* input_descs,
                       const nv::PluginTensorDesc* output_descs, const void* const* inputs,
                       void* const* outputs, void* workspace,
                       cudaStream_t stream) noexcept override {
    const auto tensors = [](const nv::PluginTensorDesc* descs, const void* const* data,
                            std::size_t count) {
      std::vector<Tensor> all(count);
      for (std::size_t i = 0; i < count; ++i)
        all[i] = as_tensor(data[i], descs[i].type, descs[i].dims);
      return all;
    };
    return guard([&] {
      m_node.run(tensors(input_descs, inputs, m_interface.inputs.size()),
                 tensors(output_descs, outputs, m_interface.outputs.size()), workspace, stream);
    });
  }

  const nv::PluginFieldCollection* getFieldsToSerialize() noexcept override { return &m_fields; }

 private:
  template <class Work>
  std::int32_t guard(Work work) const noexcept {
    return status(m_interface.name, work);
  }

  void check_counts(int inputs, int outputs) const {
    if (inputs != std::ssize(m_interface.inputs) || outputs != getNbOutputs()) {
      fail("the layer has ", inputs, " inputs and ", outputs, " outputs, but must have ",
           m_interface.inputs.size(), " and ", getNbOutputs());
    }
  }

  std::size_t workspace_bytes(const nv::DynamicPluginTensorDesc* inputs, int count) const {
    std::vector<Tensor> least;
    std::vector<Tensor> most;
    for (const nv::DynamicPluginTensorDesc& input : std::span(inputs, count)) {
      least.push_back(as_tensor(nullptr, input.desc.type, input.min));
      most.push_back(as_tensor(nullptr, input.desc.type, input.max));
    }
    return m_node.workspace_bytes({least, most});
  }

  Node m_node;
  const Interface& m_interface = m_node.interface();
  std::string m_state = m_node.save();
  nv::PluginField m_field{kStateField, m_state.c_str(), nv::PluginFieldType::kCHAR,
                          static_cast<std::int32_t>(m_state.size() + 1)};
  nv::PluginFieldCollection m_fields{1, &m_field};
};

}  // namespace warpsmith::deploy::detail::tensorrt
