#include "cli/lineup.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "backends/peer.hpp"

namespace warpsmith::detail {

Lineup::Lineup(const RunOptions& options, const Selection& selection, Setup setup,
               std::vector<std::string>& notes)
    : m_options(options),
      m_setup(std::move(setup)),
      m_named(find_backend(options.backend)),
      m_usual(m_named != nullptr ? *m_named : default_backend(m_setup)),
      m_notes(notes) {
  if (const auto reason = m_usual.why_unusable(m_setup))
    fail("--backend is ", m_usual.name(), ", but ", *reason);
  const bool users = !options.solution.empty() || !options.solutions.empty();
  if (is_peer(options.backend)) {
    if (users)
      fail("--backend ", options.backend, " judges a peer, so it takes no solution of yours");
    if (const auto reason = why_missing(options.backend, m_usual.place(m_setup).space))
      fail("--backend ", options.backend, ": ", *reason);
  }
  if (options.select.dtype == DType::f64 && options.backend != "pytorch")
    fail("--dtype f64 is only for --backend pytorch, to check the references");

  if (!options.solution.empty()) {
    add_file(selection);
  } else if (users) {
    add_folder(selection, options.solutions);
  } else {
    for (const Entry& entry : selection.choose(options.select.patterns)) add_built_in(entry);
  }
  plan();
  announce();
}

void Lineup::plan() {
  const RunOptions& options = m_options;
  CaseChoice choice{
      .dtype = options.select.dtype,
      .timed = options.cases != "edge" && (!options.sanitize || !options.sizes.empty() ||
                                           options.full || options.cases == "public"),
      .full = options.full,
      .edges = options.cases != "public",
      .official = options.official,
      .sizes = SizeRequest(options.sizes,
                           [](const std::string& name) { return environment(name.c_str()); })};
  if (!choice.timed && !options.sizes.empty())
    fail("--size changes the public cases, which --cases edge leaves out");
  std::vector<const ProblemData*> problems;
  problems.reserve(m_slots.size());
  for (const Slot& slot : m_slots) problems.push_back(slot.entry.problem);
  choice.sizes.check_names(problems);
  for (Slot& slot : m_slots) {
    if (slot.outcome) continue;
    choice.strict = is_strict(slot);
    const Place place = slot.home->place(m_setup);
    choice.quick_bytes = place.quick_bytes;
    choice.full = options.full || (options.official && place.space == Space::device);
    if (options.official && !choice.full)
      note("off the GPU, --official takes one case at a smaller size; -B takes all");
    slot.cases = plan_cases(*slot.entry.problem, choice, place.space, place.memory);
  }
}

void Lineup::announce() const {
  bool on_host = false;
  for (const Slot& slot : m_slots) {
    if (slot.outcome) continue;
    const std::string caveat = slot.home->caveat(m_setup);
    if (!caveat.empty()) note(caveat);
    on_host = on_host || slot.home == &cpu_backend();
  }
  if (on_host && m_named == nullptr && &m_usual == &cpu_backend()) {
    fmt::print(stderr,
               "No GPU ({}): using the cpu back end, a plain baseline; GPU work is skipped.\n",
               m_setup.why_no_gpu);
  }
}

void Lineup::add_file(const Selection& selection) {
  const Backend* backend = backend_of_file(m_options.solution);
  if (backend == nullptr) fail(m_options.solution, ": the file must end in ", suffixes_text());
  const SourceFile source(m_options.solution);
  if (m_named != nullptr && m_named != backend) {
    fail(m_options.solution, " runs on the ", backend->name(), " back end, but --backend is ",
         m_options.backend);
  }
  const Entry* named = selection.named_by(source.path);
  if (m_options.select.patterns.empty() && named != nullptr)
    return add_source(*named, *backend, source);
  const std::vector<Entry> entries = selection.choose(m_options.select.patterns);
  if (entries.size() != 1)
    fail("--solution judges one op, but ", entries.size(),
         " are chosen; name the op, or name the file after it");
  add_source(entries[0], *backend, source);
}

void Lineup::add_folder(const Selection& selection, const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  if (error) fail("cannot read the solutions in ", folder.string(), ": ", error.message());
  std::vector<fs::path> paths(begin(listing), end(listing));
  std::ranges::sort(paths);

  std::map<const ProblemData*, fs::path> files;
  for (fs::path path : paths) {
    const Backend* backend = backend_of_file(path);
    if (backend == nullptr || path.filename().string().starts_with('.')) continue;
    if (m_named != nullptr && m_named != backend) continue;
    const Entry* entry = selection.named_by(path);
    if (entry == nullptr) {
      m_notes.push_back(fmt::format("{} is named after no op; {}", path.string(),
                                    selection.suggestion(path.stem().string())));
    } else if (const auto [kept, fresh] = files.emplace(entry->problem, path); !fresh) {
      if (backend == &m_usual) std::swap(kept->second, path);
      m_notes.push_back(
          fmt::format("{} is left out, in favour of {}", path.string(), kept->second.string()));
    }
  }

  for (const Entry& entry : selection.choose(m_options.select.patterns)) {
    Slot slot{.entry = entry,
              .backend = m_usual.name(),
              .home = &m_usual,
              .outcome = Outcome{Verdict::stub, "no file"},
              .file = "(no file)"};
    if (const auto found = files.find(entry.problem); found != files.end()) {
      try {
        add_source(entry, *backend_of_file(found->second), SourceFile(found->second));
        continue;
      } catch (const Error& unreadable) {
        slot.file = found->second.string();
        slot.outcome = {Verdict::build_error, unreadable.what()};
      }
    }
    m_slots.push_back(slot);
  }
}

void Lineup::add_built_in(const Entry& entry) {
  if (!entry.library.empty()) {
    if (!m_options.backend.empty() && m_options.backend != "cpu") {
      fail(entry.problem->name, " has no ", m_options.backend, " back end; give it a --solution");
    }
    m_slots.push_back({entry, "cpu", &cpu_backend()});
    return;
  }
  Slot slot{entry, m_options.backend.empty() ? m_usual.name() : m_options.backend, &m_usual};
  if (!is_peer(slot.backend) && !m_usual.implements(*entry.problem)) {
    slot.outcome = {
        Verdict::skipped,
        fmt::format("not implemented: warpsmith has no {} solution for the op", slot.backend)};
  }
  m_slots.push_back(slot);
}

void Lineup::add_source(const Entry& entry, const Backend& backend, const SourceFile& source) {
  Slot slot{.entry = entry,
            .backend = backend.name(),
            .home = &backend,
            .source = source,
            .file = source.path.string()};
  if (backend.is_stub(source.text)) slot.outcome = {Verdict::stub, "`solution` is still empty"};
  m_slots.push_back(slot);
}

std::variant<Task, Outcome> Lineup::prepare(const Slot& slot) const {
  if (slot.outcome) return *slot.outcome;
  const ProblemData& problem = *slot.entry.problem;
  const Place place = slot.home->place(m_setup);
  Prepared prepared;
  if (slot.source) {
    prepared = slot.home->from_source(*slot.source, problem, m_setup);
  } else if (is_peer(slot.backend)) {
    prepared = make_peer(slot.backend, problem, place.space, m_setup);
  } else {
    prepared = slot.home->built_in(problem, m_setup);
  }
  if (const Outcome* outcome = std::get_if<Outcome>(&prepared)) return *outcome;
  if (m_options.sanitize && place.space == Space::host)
    return Outcome{Verdict::skipped, "compute-sanitizer checks only GPU code"};
  Task task{&problem,
            slot.entry.library,
            slot.cases,
            std::get<Contestant>(prepared),
            {},
            place.memory,
            on_chosen_gpu(native_worker(kChecker), place.space, m_setup)};
  // An interpreter runs programs in a fixed order, so a second run would only double the wait.
  task.contestant.repeatable = is_strict(slot) && (task.contestant.timeable || m_options.strict);
  if (task.contestant.timeable) task.peers = peers_of(slot);
  return task;
}

std::vector<Contestant> Lineup::peers_of(const Slot& slot) const {
  if (m_options.timer == Timer::none) return {};
  const ProblemData& problem = *slot.entry.problem;
  const Space space = slot.home->place(m_setup).space;
  std::vector<Contestant> peers;
  for (const std::string& name :
       m_options.peers.empty() ? slot.home->peers(m_setup, m_options.all_peers) : m_options.peers) {
    if (!slot.entry.has_peer(name)) continue;
    if (name == "none" || std::ranges::count(peers, name, &Contestant::name) > 0) continue;
    // Our own solutions are peers too, and the CUDA ones go by the library's name.
    const Backend* ours = name == "warpsmith" ? &cuda_backend() : find_backend(name);
    if (!slot.source && slot.backend == (ours != nullptr ? ours->name() : name)) continue;
    if (ours != nullptr && !ours->implements(problem)) continue;
    Prepared peer = Outcome{Verdict::skipped, "it runs only on the GPU"};
    if (ours != nullptr) {
      if (space == Space::device && ours->place(m_setup).space == space)
        peer = ours->built_in(problem, m_setup);
    } else if (const auto reason = why_missing(name, space)) {
      peer = Outcome{Verdict::skipped, *reason};
    } else {
      peer = make_peer(name, problem, space, m_setup);
    }
    if (const Outcome* missing = std::get_if<Outcome>(&peer)) {
      note(fmt::format("peer {} is missing: {}", name, missing->detail));
    } else {
      peers.emplace_back(std::get<Contestant>(peer)).name = name;
    }
  }
  return peers;
}

void Lineup::note(const std::string& text) const {
  if (std::ranges::count(m_notes, text) == 0) m_notes.push_back(text);
}

bool Lineup::is_strict(const Slot& slot) const {
  return m_options.strict || (!slot.source && !is_peer(slot.backend));
}

}  // namespace warpsmith::detail
