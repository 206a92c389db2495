#include "backends/metal/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/metal/geometry.hpp"
#include "backends/metal/sources.hpp"
#include "core/memory.hpp"
#include "judge/solution.hpp"

namespace warpsmith::detail::metal {
namespace {

Session* only_session = nullptr;

Buffer zeros(std::size_t bytes) {
  Buffer buffer(DType::u8, static_cast<Index>(bytes));
  std::memset(buffer.data(), 0, bytes);
  return buffer;
}

}  // namespace

Session::Session(std::unique_ptr<Driver> driver)
    : m_driver(std::move(driver)), m_facts(m_driver->facts()) {
  only_session = this;
  use_host_allocator({[](std::size_t bytes) { return only_session->allocate(bytes); },
                      [](void* data) { only_session->release(data); }});
}

void* Session::allocate(std::size_t bytes) {
  const std::lock_guard lock(m_regions_lock);
  const auto [buffer, data] = m_driver->allocate(bytes);
  if (buffer == nullptr) return nullptr;
  m_regions.emplace(static_cast<const char*>(data), Region{buffer, bytes});
  return data;
}

void Session::release(void* data) {
  const std::lock_guard lock(m_regions_lock);
  m_driver->release(m_regions.extract(static_cast<const char*>(data)).mapped().buffer);
}

Binding Session::bind(const Argument& argument) {
  if (const auto* bytes = std::get_if<std::string>(&argument)) return {.bytes = *bytes};
  const auto* const address = static_cast<const char*>(std::get<const void*>(argument));
  const std::lock_guard lock(m_regions_lock);
  if (auto found = m_regions.upper_bound(address); found != m_regions.begin()) {
    const auto& [start, region] = *--found;
    const auto offset = static_cast<std::size_t>(address - start);
    if (offset < region.bytes) return {region.buffer, offset};
  }
  fail("an array is not in memory that the GPU shares");
}

Handle Session::library(const std::string& name, const std::function<std::string()>& source) {
  const auto [found, fresh] = m_libraries.try_emplace(name);
  Library& library = found->second;
  try {
    if (fresh) library.handle = m_driver->compile(source());
  } catch (const Error& error) {
    library.errors = error.what();
  }
  if (library.handle == nullptr) throw Stopped(Verdict::build_error, library.errors);
  return library.handle;
}

const Driver::Pipeline& Session::pipeline(Handle library, const std::string& kernel) {
  const std::pair key{library, kernel};
  try {
    if (!m_pipelines.contains(key))
      m_pipelines.emplace(key, m_driver->make_pipeline(library, kernel));
  } catch (const Error& error) {
    throw Stopped(Verdict::build_error, error.what());
  }
  return m_pipelines.at(key);
}

std::vector<Dispatch> Session::resolve(Handle library, const std::vector<KernelLaunch>& launches) {
  std::vector<Dispatch> dispatches;
  for (const KernelLaunch& launch : launches) {
    const auto [handle, most_threads] = pipeline(library, launch.kernel);
    if (std::ranges::count(launch.groups, 0) > 0) continue;
    // Metal's own answer to too many threads is to abort, or to run nothing.
    const double threads = 1.0 * launch.threads[0] * launch.threads[1] * launch.threads[2];
    if (threads < 1 || threads > static_cast<double>(most_threads)) {
      throw Stopped(Verdict::build_error,
                    fmt::format("{}: a threadgroup has {:.0f} threads, but must have from 1 to {}",
                                launch.kernel, threads, most_threads));
    }
    Dispatch& dispatch = dispatches.emplace_back(Dispatch{handle, launch.groups, launch.threads});
    for (const Argument& argument : launch.arguments) dispatch.bindings.push_back(bind(argument));
  }
  return dispatches;
}

void Session::enqueue(const std::vector<Dispatch>& dispatches) {
  m_queue.insert(m_queue.end(), dispatches.begin(), dispatches.end());
}

double Session::submit() { return m_queue.empty() ? 0 : m_driver->run(std::exchange(m_queue, {})); }

void Session::finish() { submit(); }

void Session::enqueue_copy(const Buffer& buffer, std::optional<Index> bytes) {
  const Index half = buffer.size() / 2;
  const Index count = bytes.value_or(half) / Index{sizeof(float)};
  const void* const from = buffer.data();
  const void* const to = static_cast<const char*>(from) + half;
  const shaders::MapArguments arguments{.count = static_cast<std::uint64_t>(count)};
  enqueue(resolve(library("timer.metal", [] { return built_in_source("timer.metal"); }),
                  {{"copy_map",
                    map_groups(std::max<Index>(count, 1)),
                    kGroupThreads,
                    {from, from, to, constant(arguments)}}}));
}

Sample Session::time(const Timed& timed) {
  copy_on_host(timed.before);
  if (timed.cold) {
    if (!m_flush) m_flush = zeros(2 * m_facts.cache_bytes);
    enqueue_copy(*m_flush);
  }
  finish();  // Command buffers may overlap, so the timed one starts on an idle GPU.
  for (int run = 0; run < timed.runs; ++run) timed.launch();
  const double us = std::max(submit() / timed.runs, 1e-3);
  copy_on_host(timed.after());
  return {us};
}

Ceilings Session::measure_ceilings() {
  const Buffer buffer = zeros(4 * m_facts.cache_bytes);
  const auto median_us = [&](std::optional<Index> bytes) {
    return summarize(cold_samples([&] { enqueue_copy(buffer, bytes); }, 9)).median_us;
  };
  return {.empty_us = median_us(0),
          .bytes_per_us = static_cast<double>(buffer.size()) / median_us({})};
}

}  // namespace warpsmith::detail::metal
