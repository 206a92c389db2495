// The subcommands. Each returns the exit status, and throws an Error for bad usage or input.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/judge.hpp"

namespace warpsmith::detail {

inline constexpr int kFine = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kInterrupted = 130;

/// From the build.
extern const char* const kVersion;
extern const char* const kCommit;

struct SelectOptions {
  std::vector<std::string> patterns;
  std::vector<std::string> problem_files;
  std::vector<std::string> compile_flags;
  DType dtype = DType::f32;
};

struct ListOptions {
  SelectOptions select;
  std::string backend;
  bool json = false;
  bool markdown = false;
};

struct NewOptions {
  SelectOptions select;
  std::string output;
  std::string backend;
};

struct RunOptions {
  SelectOptions select;
  Timer timer = Timer::none;
  std::string solution;
  std::string solutions;
  std::string backend;
  std::optional<int> device;
  std::vector<std::string> sizes;
  std::string cases = "all";
  std::vector<std::string> peers;
  bool all_peers = false;
  bool full = false;
  bool show_stubs = false;
  bool strict = false;
  bool zero_outputs = false;
  bool sanitize = false;
  bool official = false;
  bool print_unbuilt = false;  ///< Only name the families that the run needs and the build lacks.
  bool kernels = false;
  bool profile = false;
  Precision precision = Precision::f32;
  std::string dump;
  double timeout_s = 10;
  std::optional<std::uint64_t> seed;
  std::optional<std::string> json;  ///< Empty for standard output.
  std::optional<std::string> csv;
  std::optional<Shard> shard;
};

struct ReportOptions {
  std::vector<std::string> files;
  std::string output;  ///< Empty for a name after the files.
  std::string json;
  std::string csv;
};

/// Becomes python/NAME.py, with these arguments.
int python_command(const std::string& name, std::span<char*> arguments);
/// Whether a command line, from its subcommand on, is for python/suites.py.
bool is_for_suites(std::span<char*> words);
/// For python/suites.py: the build and the GPUs, as JSON.
int machine_command();
/// For python/suites.py: prints a result file as "text", "json" or "csv".
int show_command(const std::string& file, const std::string& format);
int list_command(const ListOptions& options);
int new_command(const NewOptions& options);
/// test and bench, and compare with peers.
int run_command(RunOptions options);
/// With two result files, or else as run_command.
int compare_command(RunOptions options);
int report_command(const ReportOptions& options);

}  // namespace warpsmith::detail
