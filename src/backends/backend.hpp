// A back end: a language that solutions are written in, and how they are built and run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "backends/source_file.hpp"
#include "judge/device.hpp"
#include "judge/judge.hpp"

namespace warpsmith::detail {

/// The machine, and the settings of the run that matter to a back end.
struct Setup {
  std::optional<Gpu> gpu;  ///< The chosen CUDA device.
  std::string why_no_gpu;
  DType dtype = DType::f32;
  std::vector<std::string> compile_flags;
  Precision precision = Precision::f32;
};

/// Where a back end's arrays live.
struct Place {
  Space space;
  double memory;       ///< The bytes that a case may take.
  double quick_bytes;  ///< What the default public case is shrunk to.
};

Place host_place();
/// With the host's memory where there is no GPU.
Place cuda_place(const Setup& setup);

/// What to run, or why nothing can be.
using Prepared = std::variant<Contestant, Outcome>;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// Of its source files, in lower case and with the dot. `new` takes the first.
  virtual std::vector<std::string> suffixes() const = 0;
  /// Whether warpsmith ships a solution for this built-in problem, usable here or not.
  virtual bool implements(const ProblemData& problem) const = 0;
  /// A sentence for the foot of `list`, or nothing.
  virtual std::string remark() const { return {}; }

  /// Whether it is taken when none is named. The first of the table that says so wins.
  virtual bool is_default(const Setup& setup) const = 0;
  /// Why --backend cannot name it on this machine.
  virtual std::optional<std::string> why_unusable(const Setup& /*setup*/) const { return {}; }
  /// What the reader of a run's results must know, such as that it ran on a stand-in.
  virtual std::string caveat(const Setup& /*setup*/) const { return {}; }
  virtual Place place(const Setup& setup) const = 0;
  /// Those that `bench` takes, or with `all` those of `compare`.
  virtual std::vector<std::string> peers(const Setup& setup, bool all) const;

  virtual std::string stub_text(const ProblemData& problem, DType dtype) const = 0;
  /// True if `text` holds nothing but an empty `solution`.
  virtual bool is_stub(std::string_view text) const = 0;

  /// For a problem that it implements.
  virtual Prepared built_in(const ProblemData& problem, const Setup& setup) const = 0;
  /// Compiles a user's file, as far as that can be done before it runs.
  virtual Prepared from_source(const SourceFile& source, const ProblemData& problem,
                               const Setup& setup) const = 0;

  /// Is the process that native_worker(name()) starts. By default it calls native code.
  virtual void serve_worker() const;
};

/// In order of preference.
std::span<const Backend* const> backends();
/// Null if there is none of that name.
const Backend* find_backend(std::string_view name);
const Backend& default_backend(const Setup& setup);
/// By the file's suffix. Null if no back end takes it.
const Backend* backend_of_file(const fs::path& path);
/// ".cu or .cpp".
std::string suffixes_text();

const Backend& cpu_backend();
const Backend& cuda_backend();
const Backend& metal_backend();
const Backend& triton_backend();

inline constexpr const char* kChecker = "checker";

/// Is the process that native_worker(name) starts.
void serve_as(const std::string& name);
/// `warpsmith worker NAME`, for a back end or kChecker.
Command native_worker(const std::string& backend);
/// Shows a command that works in device memory the chosen GPU alone.
Command on_chosen_gpu(Command command, Space space, const Setup& setup);

}  // namespace warpsmith::detail
