#include <algorithm>
#include <filesystem>
#include <fstream>

#include "deploy/arguments.hpp"
#include "deploy/launch.hpp"
#include "warpsmith/deploy.hpp"
#include "warpsmith/deploy/detail/node.hpp"

namespace warpsmith::deploy {

using detail::fail;
using detail::named;

namespace {

std::vector<std::byte> read_bundle_file(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read it: ", error.message());
  if (size > detail::kLargestBundle) fail("it has ", size, " bytes, but the limit is 1 GiB");
  std::vector<std::byte> bytes(size);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) fail("cannot read it");
  return bytes;
}

/// For any shapes, and after nothing but what the outputs ask for, which a caller of `launch` does.
bool is_one_launch(const detail::Plan& plan) {
  const auto launch =
      std::ranges::find(plan.actions, detail::Action::Kind::launch, &detail::Action::kind);
  return plan.when.empty() && plan.temporaries.empty() && plan.actions.end() - launch == 1;
}

}  // namespace

Kernel::Kernel(std::span<const std::byte> bundle)
    : m_program(std::make_shared<detail::Program>(bundle)) {}

Kernel Kernel::from_file(const std::string& path) {
  return named(path, [&] { return Kernel(read_bundle_file(path)); });
}

void Kernel::load() const {
  named(m_program->bundle().name, [&] { m_program->load(); });
}

void Kernel::launch(const std::vector<Argument>& arguments, Grid grid, CUstream_st* stream,
                    std::string_view dtypes) const {
  const detail::Bundle& bundle = m_program->bundle();
  named(bundle.name, [&] {
    const auto variant = dtypes.empty() && bundle.variants.size() == 1
                             ? bundle.variants.begin()
                             : std::ranges::find(bundle.variants, dtypes);
    if (variant == bundle.variants.end()) {
      std::string known;
      for (const std::string& name : bundle.variants) known += " '" + name + "'";
      fail("dtypes is '", dtypes, "', but must be one of", known);
    }
    m_program->with_target([&](detail::Target target) {
      std::optional<std::string> refusal;
      for (const detail::Plan& plan : bundle.plans) {
        if (plan.target != target || plan.variant != variant - bundle.variants.begin() ||
            !is_one_launch(plan))
          continue;
        for (const int index : plan.actions.back().images) {
          refusal = detail::misfit(bundle.images[index], arguments);
          if (refusal) continue;
          detail::Launch launch(*m_program, bundle.images[index], arguments, grid);
          const detail::StreamMemory scratch(launch.scratch_bytes(), stream);
          return launch.enqueue(scratch.address(), stream);
        }
      }
      fail(refusal.value_or("its code depends on shapes or has several steps, so call run"));
    });
  });
}

std::vector<Tensor> Kernel::infer(std::span<const Tensor> inputs,
                                  const Attributes& attributes) const {
  return named(m_program->bundle().name,
               [&] { return detail::Node(m_program, attributes).infer(inputs); });
}

void Kernel::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                 const Attributes& attributes, CUstream_st* stream) const {
  named(m_program->bundle().name,
        [&] { detail::Node(m_program, attributes).run(inputs, outputs, nullptr, stream); });
}

}  // namespace warpsmith::deploy
