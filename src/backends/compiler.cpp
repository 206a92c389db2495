// nvcc hands its arguments to a shell, so it must never see a user's file name. The source is
// copied into a new folder, where the links `source` and `include` stand for the user's folder and
// ours, and the compiler runs there on relative names.
#include "backends/compiler.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "backends/backend.hpp"
#include "backends/installation.hpp"
#include "core/process.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

constexpr std::size_t kLargestHeader = 256 << 20;
constexpr Seconds kCompileLimit{600};

constexpr const char* kSignatureCheck = R"code(
#include <type_traits>
template <class R, class... A>
constexpr bool warpsmith_takes(R (*)(A...), const char* wanted) {{
  const char kinds[] = {{(std::is_pointer<A>::value ? 'p' : std::is_same<A, float>::value ? 'f'
                         : std::is_integral<A>::value && sizeof(A) >= 4 ? 'i' : '?')..., 0}};
  for (const char kind : kinds) {{
    if (kind != *wanted++) return false;
  }}
  return true;
}}
static_assert(warpsmith_takes(solution, "{}"), "{} needs: void solution({})");
)code";

/// A solution has its own copy of the CUDA runtime, so only it can see that a launch was refused.
constexpr const char* kLaunchCheck = R"(
extern "C" const char* warpsmith_last_error() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
)";

/// Counts the launches of the file's own kernels, whose calls the linker sends here. A library such
/// as cuBLAS has a runtime of its own.
constexpr const char* kLaunchCount = R"(
extern "C" {
long warpsmith_launches;
#define WARPSMITH_COUNT(result, name, parameters, ...) \
  result __real_##name parameters;                     \
  result __wrap_##name parameters { return ++warpsmith_launches, __real_##name(__VA_ARGS__); }
WARPSMITH_COUNT(unsigned, __cudaPushCallConfiguration, (dim3 g, dim3 b, size_t m, void* s), g, b, m, s)
WARPSMITH_COUNT(int, cudaLaunchKernel, (void* f, dim3 g, dim3 b, void* a, size_t m, void* s), f, g, b, a, m, s)
WARPSMITH_COUNT(int, cudaLaunchCooperativeKernel, (void* f, dim3 g, dim3 b, void* a, size_t m, void* s), f, g, b, a, m, s)
WARPSMITH_COUNT(int, cudaLaunchKernelExC, (void* c, void* f, void* a), c, f, a)
WARPSMITH_COUNT(int, cudaGraphLaunch, (void* g, void* s), g, s)
}
)";
constexpr const char* kWrapLaunches =
    "-Xlinker=--wrap=__cudaPushCallConfiguration,--wrap=cudaLaunchKernel,"
    "--wrap=cudaLaunchCooperativeKernel,--wrap=cudaLaunchKernelExC,--wrap=cudaGraphLaunch";

constexpr const char* kProblemEntry = R"(
#include <warpsmith/problem.hpp>
extern "C" void warpsmith_define_problem(warpsmith::detail::ProblemData* data) {
  *data = define_problem().data();
}
)";

/// 128 bits, from two independent chains.
std::string digest(std::string_view text) {
  std::uint64_t a = text.size();
  std::uint64_t b = ~a;
  for (const unsigned char byte : text) {
    a = mix(a + byte + 1);
    b = mix(b * 3 + byte + 1);
  }
  return fmt::format("{:016x}{:016x}", a, b);
}

fs::path cache_folder() {
  fs::path folder;
  if (const auto chosen = environment("WARPSMITH_CACHE")) {
    folder = *chosen;
  } else if (const auto caches = environment("XDG_CACHE_HOME")) {
    folder = fs::path(*caches) / "warpsmith";
  } else if (const auto home = environment("HOME")) {
    folder = fs::path(*home) / ".cache/warpsmith";
  } else {
    folder = installation_prefix() / "cache";
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    fail("cannot make the cache ", folder.string(), ": ", error.message(),
         "; WARPSMITH_CACHE moves it");
  return fs::absolute(folder);
}

/// The library's name: a digest of the key and of every file that a Makefile-style list names.
std::string library_name(const std::string& key, const std::string& dependencies,
                         const fs::path& build) {
  std::string contents = key;
  std::string name;
  for (std::size_t i = dependencies.find(':') + 1; i < dependencies.size(); ++i) {
    const char c = dependencies[i];
    if (c == '\\' && i + 1 < dependencies.size()) {
      if (dependencies[++i] != '\n') name += dependencies[i];
    } else if (c != ' ' && c != '\n') {
      name += c;
    } else if (!name.empty()) {
      const fs::path header = build / std::exchange(name, {});
      contents +=
          fs::is_regular_file(header) ? digest(read_file(header, kLargestHeader)) : "absent";
    }
  }
  return digest(contents) + WARPSMITH_LIBRARY_SUFFIX;
}

/// The digest of a cached library, which lies beside it.
fs::path digest_path(const fs::path& library) { return fs::path(library) += ".sum"; }

/// Nothing if the entry is missing or damaged.
std::optional<fs::path> cached_library(const fs::path& listing, const std::string& key,
                                       const fs::path& build) {
  try {
    fs::path library =
        listing.parent_path() / library_name(key, read_file(listing, kLargestHeader), build);
    if (read_file(digest_path(library), 64) == digest(read_file(library, kLargestHeader)))
      return library;
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

/// Throws if a compiler failed for want of a place to write.
void check_machine(const std::string& errors, const SourceFile& source) {
  for (const int cause : {ENOSPC, EDQUOT, EROFS}) {
    const std::string text = std::strerror(cause);
    if (errors.find(text) != std::string::npos && source.text.find(text) == std::string::npos)
      fail("cannot compile ", source.path.string(), ": ", text,
           "; WARPSMITH_CACHE moves the cache");
  }
}

/// Makes the compiler's messages name the user's file. PTX takes only ASCII.
std::string line_directive(const fs::path& path) {
  std::string name = fs::absolute(path).lexically_normal().string();
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?'; },
      '_');
  return fmt::format("#line 1 \"{}\"\n", name);
}

std::vector<std::string> compiler_command(bool cuda, const SourceFile& source,
                                          const CompileSettings& settings) {
  const std::optional<fs::path> compiler = cuda ? find_cuda_tool("nvcc") : find_host_compiler();
  if (!compiler)
    fail("cannot compile ", source.path.string(), ": ", cuda ? "nvcc" : "c++", " is not on PATH");
  std::vector<std::string> command = {compiler->string(), "-std=c++20", "-O3",    "-shared",
                                      "-Isource",         "-Iinclude",  "-MMD",   "-MF",
                                      "unit.d",           "-o",         "unit.so"};
  if (cuda) {
    const std::string target =
        fmt::format("{}{}", settings.architecture, settings.architecture >= 90 ? "a" : "");
    command.insert(
        command.end(),
        {"-Xcompiler=-fPIC", "--extended-lambda", "--expt-relaxed-constexpr", "-lineinfo",
         fmt::format("-gencode=arch=compute_{0},code=sm_{0}", target), "unit.cu"});
    if (source.text.find("cuTensorMapEncode") != std::string::npos) command.emplace_back("-lcuda");
  } else {
    command.insert(command.end(), {"-fPIC", "-pthread", "unit.cpp"});
#ifdef __APPLE__
    // A problem's file calls into the judge that loads it.
    command.emplace_back("-Wl,-undefined,dynamic_lookup");
#endif
  }
  command.insert(command.end(), settings.flags.begin(), settings.flags.end());
  return command;
}

Compiled compile(const SourceFile& source, bool cuda, const std::string& epilogue,
                 const CompileSettings& settings) {
  const std::vector<std::string> command = compiler_command(cuda, source, settings);
  const std::string body = fmt::format("{}\n\n#line 1 \"<warpsmith>\"{}", source.text, epilogue);
  const auto compiler_age = fs::last_write_time(command[0]).time_since_epoch().count();
  const std::string key =
      digest(fmt::format("{}\n{}\n{}", fmt::join(command, "\n"), compiler_age, body));

  const fs::path cache = cache_folder();
  const TemporaryFolder folder(cache);
  const fs::path& build = folder.path();
  fs::create_directory_symlink(fs::absolute(source.path).parent_path(), build / "source");
  fs::create_directory_symlink(installation_prefix() / "include", build / "include");
  const fs::path listing = cache / (key + ".d");
  if (const auto library = cached_library(listing, key, build)) return {*library};

  const fs::path unit = build / (cuda ? "unit.cu" : "unit.cpp");
  write_file(unit, line_directive(source.path) + body);
  // Its temporary files go where the cache is known to be writable.
  const Output output = run_to_end({command, {{"TMPDIR", "."}}, build}, kCompileLimit);
  if (!output.success) {
    check_machine(output.text, source);
    return {{}, output.text.empty() ? "the compiler failed without a message" : output.text};
  }
  fs::remove(unit);  // The key covers it, and the next lookup will not have it.
  const std::string dependencies = read_file(build / "unit.d", kLargestHeader) + '\n';
  const fs::path library = cache / library_name(key, dependencies, build);
  write_file(digest_path(library), digest(read_file(build / "unit.so", kLargestHeader)));
  fs::rename(build / "unit.so", library);
  write_file(listing, dependencies);
  return {library};
}

}  // namespace

Compiled compile_solution(const SourceFile& source, const ProblemData& problem, DType dtype,
                          const CompileSettings& settings) {
  std::string kinds;
  for (const Parameter& parameter : problem.parameters) {
    const bool pointer = parameter.is_array() || parameter.kind == Parameter::Kind::shape;
    kinds += pointer ? 'p' : parameter.kind == Parameter::Kind::scalar ? 'f' : 'i';
  }
  const bool cuda = backend_of_file(source.path) == &cuda_backend();
  const std::string check =
      fmt::format(kSignatureCheck, kinds, problem.name, c_parameters(problem, dtype));
  if (!cuda) return compile(source, cuda, check, settings);
  // Launches through the driver cannot be counted.
  if (source.text.find("cuLaunch") != std::string::npos)
    return compile(source, cuda, check + kLaunchCheck, settings);
  CompileSettings counting = settings;
  counting.flags.emplace_back(kWrapLaunches);
  return compile(source, cuda, check + kLaunchCheck + kLaunchCount, counting);
}

fs::path compile_problem(const SourceFile& source, const CompileSettings& settings) {
  const Backend* backend = backend_of_file(source.path);
  if (backend != &cuda_backend() && backend != &cpu_backend())
    fail(source.path.string(), ": the file must end in .cu or .cpp");
  // Where CUDA is missing, a .cu problem still builds as C++, and its reference runs on the host.
  const bool cuda = WARPSMITH_HAS_CUDA && backend == &cuda_backend() && find_cuda_tool("nvcc");
  const Compiled compiled = compile(source, cuda, kProblemEntry, settings);
  if (compiled.library.empty()) fail(source.path.string(), " does not compile:\n", compiled.errors);
  return compiled.library;
}

}  // namespace warpsmith::detail
