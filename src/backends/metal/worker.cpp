// A worker that runs shaders. A contestant's `solution` is {"file"} for a user's, or empty.
#include "judge/worker.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstring>

#include "backends/metal/built_in.hpp"
#include "backends/metal/session.hpp"
#include "backends/metal/sources.hpp"
#include "backends/metal/user_shader.hpp"

namespace warpsmith::detail::metal {
namespace {

class Shader : public Solution {
 public:
  using Planner = std::function<Plan(const Arguments&)>;

  Shader(Session& session, Handle library, Planner planner)
      : m_session(session), m_library(library), m_planner(std::move(planner)) {}

  void bind(const Arguments& given) override {
    m_plan = m_planner(given);
    m_dispatches = m_session.resolve(m_library, m_plan.launches);
  }

  /// Scratch starts as NaN, so that nothing relies on zeros or on the run before.
  void refresh() override {
    for (const GuardedArray& scratch : m_plan.scratch)
      std::memset(scratch.array().data, 0xff, scratch.array().bytes());
  }

  void run() override { m_session.enqueue(m_dispatches); }

  void collect() override {
    m_session.finish();
    for (const GuardedArray& scratch : m_plan.scratch) {
      if (const std::optional<Index> byte = scratch.find_trespass()) {
        throw Stopped(Verdict::wrong, fmt::format("wrote outside its scratch, at byte {} of {}",
                                                  *byte, scratch.array().size));
      }
    }
  }

  Json versions() const override { return {{"gpu", m_session.facts().name}}; }

 private:
  Session& m_session;
  Handle m_library;
  Planner m_planner;
  Plan m_plan;
  std::vector<Dispatch> m_dispatches;
};

std::unique_ptr<Solution> make_shader(Session& session, const Json& description,
                                      const ProblemData& problem) {
  if (!description.contains("file")) {
    const std::string name = problem.family + ".metal";
    return std::make_unique<Shader>(
        session, session.library(name, [&] { return built_in_source(name); }), plan_built_in);
  }
  const std::string path = description["file"];
  const Handle library = session.library(path, [&] { return user_source(path); });
  return std::make_unique<Shader>(
      session, library, [recipe = Recipe(SourceFile(path), problem)](const Arguments& given) {
        return recipe.plan(given);
      });
}

Json describe(std::unique_ptr<Driver> (*make_driver)()) {
  try {
    const Driver::Facts facts = make_driver()->facts();
    return {{"name", facts.name}, {"memory", facts.memory}, {"timeable", facts.timeable}};
  } catch (const Error& error) {
    return {{"why_none", error.what()}};
  }
}

}  // namespace

int worker_main(int argc, char** argv, std::unique_ptr<Driver> (*make_driver)()) {
  try {
    if (argc == 2 && argv[1] == std::string_view("describe")) {
      fmt::print("{}\n", dump(describe(make_driver)));
    } else if (argc == 2 && argv[1] == std::string_view("serve")) {
      auto owned = std::make_unique<Session>(make_driver());
      Session& session = *owned;
      serve([&](const Json& description,
                const ProblemData& problem) { return make_shader(session, description, problem); },
            std::move(owned));
    } else {
      fail("this program is for warpsmith to start");
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warpsmith: %s\n", error.what());
    return 2;
  }
}

}  // namespace warpsmith::detail::metal
