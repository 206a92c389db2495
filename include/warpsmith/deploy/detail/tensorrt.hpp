// The creators of a TensorRT plugin library, and the two ways that TensorRT comes to know them.
#pragma once

#include <dlfcn.h>

#include <cstring>
#include <deque>
#include <sstream>

#include "warpsmith/deploy/detail/tensorrt_plugin.hpp"

namespace warpsmith::deploy::detail::tensorrt {

static_assert(NV_TENSORRT_MAJOR >= 10, "IPluginV3 needs TensorRT 10 or later");

template <class Stored, class Wide>
Number read_as(const nv::PluginField& field) {
  Stored value{};
  std::memcpy(&value, field.data, sizeof value);
  return Wide{value};
}

inline Number read_number(const nv::PluginField& field) {
  using enum nv::PluginFieldType;
  if (field.length == 1) {
    if (field.type == kINT32) return read_as<std::int32_t, std::int64_t>(field);
    if (field.type == kINT64) return read_as<std::int64_t, std::int64_t>(field);
    if (field.type == kFLOAT32) return read_as<float, double>(field);
    if (field.type == kFLOAT64) return read_as<double, double>(field);
  }
  fail("the attribute ", field.name, " must be one int or float of 32 or 64 bits");
}

/// TensorRT's ONNX parser cuts an int to 32 bits. So an exported node repeats any wider ones in
/// this string, as names and values between spaces.
inline constexpr const char* kWideField = "warpsmith_int64";

inline std::string_view text_of(const nv::PluginField& field) {
  const auto* text = static_cast<const char*>(field.data);
  return {text, strnlen(text, field.length)};
}

class Creator final : public nv::IPluginCreatorV3One {
 public:
  explicit Creator(std::span<const std::byte> bundle)
      : m_program(std::make_shared<Program>(bundle)) {
    for (const Interface::Attribute& attribute : m_interface.attributes) {
      using enum nv::PluginFieldType;
      m_names.emplace_back(attribute.name.c_str(), nullptr, attribute.real ? kFLOAT32 : kINT32, 1);
    }
    if (!std::ranges::all_of(m_interface.attributes, &Interface::Attribute::real))
      m_names.emplace_back(kWideField, nullptr, nv::PluginFieldType::kCHAR, 0);
    m_fields = {static_cast<std::int32_t>(m_names.size()), m_names.data()};
  }

  const char* getPluginName() const noexcept override { return m_interface.name.c_str(); }
  const char* getPluginVersion() const noexcept override { return m_interface.version.c_str(); }
  const char* getPluginNamespace() const noexcept override { return m_interface.space.c_str(); }
  const nv::PluginFieldCollection* getFieldNames() noexcept override { return &m_fields; }

  nv::IPluginV3* createPlugin(const char* /*layer*/, const nv::PluginFieldCollection* fields,
                              nv::TensorRTPhase /*phase*/) noexcept override {
    Plugin* plugin = nullptr;
    status(m_interface.name, [&] {
      // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `status` catches it.
      plugin = new Plugin(fields != nullptr
                              ? node_from({fields->fields, fields->fields + fields->nbFields})
                              : node_from({}));
    });
    return plugin;
  }

 private:
  Node node_from(std::span<const nv::PluginField> fields) const {
    Attributes attributes;
    std::istringstream wide;
    for (const nv::PluginField& field : fields) {
      // The ONNX parser may pass an attribute that the node lacks as a field without data.
      if (field.name == nullptr || field.data == nullptr || field.length <= 0) continue;
      if (std::string_view(field.name) == kStateField) return restored(field);
      if (std::string_view(field.name) == kWideField) {
        wide.str(std::string(text_of(field)));
      } else {
        attributes[field.name] = read_number(field);
      }
    }
    for (std::string name; wide >> name;) {
      std::int64_t value = 0;
      if (!(wide >> value)) fail(kWideField, " has no value for ", name);
      attributes[name] = value;
    }
    return {m_program, attributes};
  }

  Node restored(const nv::PluginField& field) const {
    bool same_kernel = true;
    Node node = Node::restore(m_program, text_of(field), same_kernel);
    if (!same_kernel) {
      report(nv::ILogger::Severity::kWARNING,
             m_interface.name + ": the kernel's source has changed since the engine was built");
    }
    return node;
  }

  std::shared_ptr<const Program> m_program;
  const Interface& m_interface = interface_of(*m_program);
  std::vector<nv::PluginField> m_names;
  nv::PluginFieldCollection m_fields;
};

/// For `getCreators`. A library's bundles never change, so the creators are made once.
inline nv::IPluginCreatorInterface* const* creators(Bundles bundles, std::int32_t& count) noexcept {
  static std::vector<nv::IPluginCreatorInterface*> pointers;
  static const bool made =
      status("warpsmith", [&] {
        warn = [](const std::string& text) { report(nv::ILogger::Severity::kWARNING, text); };
        static std::deque<Creator> all;
        for (const std::span<const std::byte> bundle : bundles)
          pointers.push_back(&all.emplace_back(bundle));
      }) == 0;
  count = made ? static_cast<std::int32_t>(pointers.size()) : 0;
  return pointers.data();
}

/// For a library that is only opened, as by --staticPlugins. trtexec opens TensorRT locally, so
/// the registry cannot be linked to. Only the headers' major version is tried, as the registry's
/// virtual functions moved in 11.
inline bool register_creators(Bundles bundles) noexcept {
  std::int32_t count = 0;
  nv::IPluginCreatorInterface* const* all = creators(bundles, count);
  return status("warpsmith", [&] {
           const std::string suffix = ".so." + std::to_string(NV_TENSORRT_MAJOR);
           const auto register_in = [&](const char* runtime, int mode) {
             void* library = dlopen((runtime + suffix).c_str(), RTLD_LAZY | mode);
             void* find_registry =
                 library != nullptr ? dlsym(library, "getPluginRegistry") : nullptr;
             if (find_registry == nullptr) return false;
             nv::IPluginRegistry* registry =
                 reinterpret_cast<nv::IPluginRegistry* (*)()>(find_registry)();
             for (nv::IPluginCreatorInterface* creator : std::span(all, count)) {
               const auto& self = static_cast<const Creator&>(*creator);
               if (!registry->registerCreator(*creator, self.getPluginNamespace()))
                 fail("TensorRT already has a plugin named ", self.getPluginName());
             }
             return true;
           };
           const bool in_full = register_in("libnvinfer", RTLD_NOLOAD);
           const bool in_lean = register_in("libnvinfer_lean", RTLD_NOLOAD);
           if (!in_full && !in_lean && !register_in("libnvinfer", 0))
             fail("the plugins are for libnvinfer", suffix, ", which was not found");
         }) == 0;
}

}  // namespace warpsmith::deploy::detail::tensorrt
