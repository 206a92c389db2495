#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "backends/peer.hpp"
#include "cli/commands.hpp"
#include "core/text.hpp"
#include "judge/shard.hpp"

namespace warpsmith::detail {
namespace {

/// An option that may be given many times, and takes one value each time.
CLI::Option* add_repeated(CLI::App& command, const char* name, std::vector<std::string>& values,
                          const char* help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

DType parse_dtype(const std::string& text) {
  const std::map<std::string, DType> names = {
      {"f32", DType::f32},   {"fp32", DType::f32}, {"f16", DType::f16}, {"fp16", DType::f16},
      {"bf16", DType::bf16}, {"f64", DType::f64},  {"fp64", DType::f64}};
  const auto found = names.find(lower_case(text));
  if (found == names.end()) fail("--dtype is '", text, "', but must be f32, f16 or bf16");
  return found->second;
}

Precision parse_precision(const std::string& text) {
  std::string name = lower_case(text);
  if (name.starts_with("fp")) name.erase(1, 1);
  const auto* const found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end())
    fail("--precision is '", text, "', but must be f32, tf32, f16 or bf16");
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

std::uint64_t parse_seed(const std::string& text) {
  std::uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size())
    fail("--seed is '", text, "', but must be a whole number from 0 to 2^64 - 1");
  return seed;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend* backend : backends()) names.push_back(backend->name());
  return names;
}

std::vector<std::string> with_peers(std::vector<std::string> names) {
  names.insert(names.end(), kPeerNames.begin(), kPeerNames.end());
  return names;
}

CLI::Option* add_triton_flag(CLI::App& command, std::string& backend) {
  return command.add_flag_callback(
      "-T,--triton", [&backend] { backend = "triton"; }, "The same as --backend triton");
}

void add_selection(CLI::App& command, SelectOptions& options) {
  command.add_option("ops", options.patterns, "Ops, families or patterns such as '*-norm'");
  add_repeated(command, "--problem", options.problem_files,
               "A problem of your own, in a .py, .cpp or .cu file, or one of a public suite")
      ->type_name("FILE");
  add_repeated(command, "--flag", options.compile_flags,
               "For the compiler of your files: --flag=-lcublas")
      ->type_name("FLAG");
  command.add_option_function<std::string>(
      "--dtype", [&options](const std::string& text) { options.dtype = parse_dtype(text); },
      "f32 (the default), f16 or bf16");
}

void add_output(CLI::App& command, const char* name, std::optional<std::string>& path,
                const char* help) {
  command
      .add_option_function<std::string>(
          name, [&path](const std::string& text) { path = text; }, help)
      ->expected(0, 1)
      ->type_name("[FILE]");
}

void add_run_options(CLI::App& command, RunOptions& options, bool timed) {
  add_selection(command, options.select);
  auto* file =
      command.add_option("--solution", options.solution, "Judge this " + suffixes_text() + " file")
          ->type_name("FILE");
  command
      .add_option("--solutions", options.solutions,
                  "Judge the files of a folder that are named after ops (or SOLUTIONS_DIR)")
      ->type_name("DIR")
      ->excludes(file);
  command.add_flag("-A,--stubs", options.show_stubs,
                   "Show stubs and ops without a file in the table");
  auto* backend =
      command.add_option("--backend", options.backend, "What to judge: a back end, or a peer")
          ->check(CLI::IsMember(with_peers(backend_names())));
  add_triton_flag(command, options.backend)->excludes(backend);
  command.add_option_function<int>(
      "--device", [&options](int index) { options.device = index; }, "The GPU, from 0");
  command.add_flag("-B,--full", options.full, "All public cases at full size, not one quick case");
  add_repeated(command, "--size", options.sizes, "Set sizes: n=64m, or shape=8x1k,dim=1")
      ->type_name("NAME=VALUE");
  command.add_option("--cases", options.cases, "Which cases to run")
      ->check(CLI::IsMember({"all", "public", "edge"}));
  auto* strict =
      command.add_flag("--strict", options.strict,
                       "Also require PyTorch's NaN and infinity, empty arrays and repeatable bits");
  command.add_flag("--zero-outputs", options.zero_outputs,
                   "Fill outputs with zeros, as Tensara does, not with poison");
  auto* precision =
      command
          .add_option_function<std::string>(
              "--precision",
              [&options](const std::string& text) { options.precision = parse_precision(text); },
              "Allow tf32, f16 or bf16 arithmetic, and time the peers and the floor at it")
          ->type_name("NAME");
  command
      .add_flag("--official", options.official,
                "Judge by the suite's own cases and tolerances alone, on zeroed outputs")
      ->excludes(strict, precision);
  command
      .add_option_function<std::string>(
          "--dump",
          [&options](const std::string& text) { options.dump = text.empty() ? "dump" : text; },
          "Save a wrong run's arrays as .npy files, in DIR/OP (dump)")
      ->expected(0, 1)
      ->type_name("[DIR]");
  command
      .add_option("--timeout", options.timeout_s,
                  "Seconds that one run of your solution may take (10)")
      ->type_name("SECONDS");
  command
      .add_option_function<std::string>(
          "--seed", [&options](const std::string& text) { options.seed = parse_seed(text); },
          "For the inputs; random by default")
      ->type_name("N");
  add_output(command, "--json", options.json,
             "Write the results as JSON, to a file or standard output");
  add_output(command, "--csv", options.csv,
             "Write the results as CSV, to a file or standard output");
  command
      .add_option_function<std::string>(
          "--shard",
          [&options](const std::string& text) { options.shard = parse_shard(text, "--shard"); },
          "Take part I of N of the ops, from 1; `report` merges the parts")
      ->type_name("I/N");
  command.add_flag("-C,--compare", options.all_peers, "Time beside every peer");
  command.add_flag("--print-unbuilt", options.print_unbuilt)->group("");  // For the scripts.
  if (!timed) {
    command.add_flag("--sanitize", options.sanitize,
                     "Run the edge cases under compute-sanitizer's memcheck and racecheck");
    return;
  }
  add_repeated(command, "--peers", options.peers, "What to time beside it")
      ->delimiter(',')
      ->check(CLI::IsMember(with_peers({"none", "warpsmith", "triton"})));
  command.add_flag("--kernels", options.kernels,
                   "List each kernel's time, registers, stack, shared memory and occupancy");
  command.add_flag("--profile", options.profile,
                   "Run Nsight Compute on the slowest case, and say what limits it");
  command.add_option("--sweep")
      ->description("Check and time your file with each value of a macro or constant")
      ->type_name("NAME=A,B,...");
  command.add_flag_callback(
      "--warm", [&options] { options.timer = Timer::warm; },
      "The classic loop: 3 warm-ups, then the mean of 100 runs");
}

void add_report_options(CLI::App& command, ReportOptions& options) {
  command.add_option("files", options.files, "A result file, or the parts of a run")->required();
  command
      .add_option("-o,--output", options.output,
                  "The page (RUN.html, or report.html for several files)")
      ->type_name("FILE");
  command.add_option("--json", options.json, "Also write the merged results as JSON")
      ->type_name("FILE");
  command.add_option("--csv", options.csv, "Also write the merged results as CSV")
      ->type_name("FILE");
}

int dispatch(int argc, char** argv) {
  if (const std::string name = argc > 1 ? argv[1] : ""; name == "aot" || name == "run") {
    return python_command(name, {argv + 2, argv + argc});
  }
  if (is_for_suites({argv + 1, argv + argc}))
    return python_command("suites", {argv + 1, argv + argc});
  CLI::App app("Tests and times GPU kernels.", "warpsmith");
  app.set_version_flag("--version", fmt::format("warpsmith {} ({})", kVersion, kCommit));
  app.require_subcommand(0, 1);

  ListOptions list;
  CLI::App& list_app = *app.add_subcommand("list", "Show the ops");
  add_selection(list_app, list.select);
  add_triton_flag(list_app, list.backend)->description("Only the ops that have a Triton solution");
  list_app.add_flag("--json", list.json, "As JSON")
      ->excludes(list_app.add_flag("--markdown", list.markdown, "As a reference page"));

  NewOptions fresh;
  CLI::App& new_app =
      *app.add_subcommand("new", "Write a stub with an op's signature and contract");
  add_selection(new_app, fresh.select);
  new_app
      .add_option("-o,--output", fresh.output,
                  "A " + suffixes_text() + " file, or a folder (SOLUTIONS_DIR, or the current one)")
      ->type_name("PATH");
  auto* new_backend = new_app.add_option("--backend", fresh.backend, "The back end to write for")
                          ->check(CLI::IsMember(backend_names()));
  auto* new_triton = add_triton_flag(new_app, fresh.backend)->excludes(new_backend);
  new_app
      .add_flag_callback(
          "--cpp", [&fresh] { fresh.backend = "cpu"; }, "Write OP.cpp, for the CPU")
      ->excludes(new_backend, new_triton);

  RunOptions run;
  CLI::App& test_app = *app.add_subcommand("test", "Check solutions");
  add_run_options(test_app, run, false);
  CLI::App& bench_app = *app.add_subcommand(
      "bench", "Check and time solutions, beside PyTorch and the hardware floor");
  add_run_options(bench_app, run, true);
  CLI::App& compare_app =
      *app.add_subcommand("compare", "bench beside every peer, or compare OLD.json NEW.json");
  add_run_options(compare_app, run, true);
  ReportOptions report;
  CLI::App& report_app = *app.add_subcommand("report", "Merge result files into one HTML page");
  add_report_options(report_app, report);
  app.add_subcommand("aot", "Compile a Triton kernel to cubins, a C library and plugins");
  app.add_subcommand("run", "Run a PyTorch program with its FP32 products on our kernels");
  app.add_subcommand("grade", "Judge a folder of submissions to a public suite");
  app.add_subcommand("audit", "Name a suite's problems whose own check is easy to fool");
  const CLI::App& machine_app = *app.add_subcommand("machine")->group("");
  std::string shown, format;
  CLI::App& show_app = *app.add_subcommand("show")->group("");
  show_app.add_option("file", shown)->required();
  show_app.add_option("format", format)->required();
  std::string served = "cpu";
  CLI::App& worker_app = *app.add_subcommand("worker")->group("");
  worker_app.add_option("backend", served);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kFine : kBadUsage;
  }
  if (worker_app) {
    serve_as(served);
    return kFine;
  }
  // Commands that start processes catch it instead, and end those first.
  std::signal(SIGINT, [](int) { _exit(kInterrupted); });
  if (run.timer == Timer::none && (!test_app || run.all_peers)) run.timer = Timer::cold;
  if (list_app || new_app) catch_interrupts();
  if (list_app) return list_command(list);
  if (new_app) return new_command(fresh);
  if (machine_app) return machine_command();
  if (show_app) return show_command(shown, format);
  if (report_app) return report_command(report);
  if (compare_app) return compare_command(run);
  if (test_app || bench_app) return run_command(run);
  fmt::print(stderr, "{}", app.help());
  return kBadUsage;
}

}  // namespace
}  // namespace warpsmith::detail

int main(int argc, char** argv) {
  namespace ws = warpsmith::detail;
  try {
    const int status = ws::dispatch(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      ws::fail("cannot write to standard output: ", std::strerror(errno));
    return status;
  } catch (const ws::Interrupted&) {
    return ws::kInterrupted;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warpsmith: %s\n", ws::printable(error.what()).c_str());
    return ws::kBadUsage;
  }
}
