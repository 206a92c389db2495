// Two rooflines. Ops that count FLOPs get the classic one. The others have no arithmetic intensity,
// so theirs is bandwidth against size, under a roof whose slope is the cost of a launch.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "report/sections.hpp"

namespace warpsmith::detail {
namespace {

constexpr double kWidth = 560, kHeight = 380;
constexpr double kLeft = 58, kRight = kWidth - 22, kTop = 14, kBottom = kHeight - 46;

struct Point {
  double x;
  double y;
  std::string family;
  std::string tip;
};

struct Roof {
  std::function<double(double)> height;
  std::string label;
};

struct Plot {
  std::string title;
  std::string x_title;
  std::string y_title;
  std::string (*x_text)(double);
  std::vector<Point> points;
  std::vector<Roof> roofs;
  double ridge = 0;  ///< Where the highest roof turns flat, which the plot must show.
};

std::string plain_tick(double value) {
  return value >= 1000 ? figure(value) : fmt::format("{:g}", value);
}

std::string bytes_tick(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 999) return fmt::format("{:g} {}", bytes, unit);
    bytes /= 1000;
  }
  return fmt::format("{:g} TB", bytes);
}

class Canvas {
 public:
  Canvas(const LogAxis& across, const LogAxis& up) : m_across(across), m_up(up) {}

  double x(double value) const { return kLeft + (kRight - kLeft) * m_across.at(value); }
  double y(double value) const { return kBottom - (kBottom - kTop) * m_up.at(value); }

  std::string grid(const Plot& plot) const {
    std::string faint;
    for (const double tick : m_across.subdivisions())
      faint += fmt::format("M{:.1f} {}V{}", x(tick), kTop, kBottom);
    for (const double tick : m_up.subdivisions())
      faint += fmt::format("M{} {:.1f}H{}", kLeft, y(tick), kRight);
    std::string svg = fmt::format(R"(<path class="rule faint" d="{}"/>)", faint);
    for (const double tick : m_across.ticks(9)) {
      svg += fmt::format(R"(<path class="rule" d="M{0:.1f} {1}V{2}"/>)"
                         R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
                         x(tick), kTop, kBottom, kBottom + 18, plot.x_text(tick));
    }
    for (const double tick : m_up.ticks(7)) {
      svg += fmt::format(R"(<path class="rule" d="M{1} {0:.1f}H{2}"/>)"
                         R"(<text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
                         y(tick), kLeft, kRight, kLeft - 7, plain_tick(tick));
    }
    return svg +
           fmt::format(
               R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)"
               R"svg(<text transform="translate(11 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
               (kLeft + kRight) / 2, kHeight - 6, plot.x_title, (kTop + kBottom) / 2, plot.y_title);
  }

  std::string line(const Roof& roof, const char* style) const {
    constexpr int kSteps = 120;
    std::string points;
    for (int step = 0; step <= kSteps; ++step) {
      const double value = m_across.value_at(static_cast<double>(step) / kSteps);
      if (m_up.at(roof.height(value)) > 0)
        points += fmt::format("{:.1f},{:.1f} ", x(value), y(roof.height(value)));
    }
    return fmt::format(R"(<polyline class="{}" points="{}"/>)", style, points);
  }

 private:
  LogAxis m_across;
  LogAxis m_up;
};

std::string drawn(const Plot& plot, const Marks& marks) {
  if (plot.points.empty()) return {};
  std::vector<double> xs = {plot.ridge};
  std::vector<double> ys;
  for (const Point& point : plot.points) {
    xs.push_back(point.x);
    ys.push_back(point.y);
  }
  const LogAxis across(xs, 10);
  for (const Roof& roof : plot.roofs) ys.push_back(1.1 * roof.height(across.value_at(1)));
  const Canvas canvas(across, LogAxis(ys, 10));

  std::string svg = canvas.grid(plot);
  std::string key;
  for (const Roof& roof : plot.roofs) {
    const char* style = &roof == plot.roofs.data() ? "roof" : "roof lower";
    svg += canvas.line(roof, style);
    key += fmt::format(R"(<span class="{}">{}</span>)", style, roof.label);
  }
  for (const Point& point : plot.points) {
    svg += fmt::format(
        "\n"
        R"(<path class="point" {} d="{}"><title>{}</title></path>)",
        marks.attributes(point.family),
        marks.outline(point.family, canvas.x(point.x), canvas.y(point.y)), point.tip);
  }
  return fmt::format(
      R"(<figure><h3>{0}</h3><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3})"
      "</svg><figcaption>{4}</figcaption></figure>\n",
      plot.title, kWidth, kHeight, svg, key);
}

Plot memory_plot(const std::string& place, const Ceilings& ceilings) {
  const auto rate = [=](double bytes) { return bytes / floor_us(ceilings, {bytes}) / 1e3; };
  return {.title = "Bandwidth on the " + place,
          .x_title = "Bytes read and written",
          .y_title = "GB/s",
          .x_text = bytes_tick,
          .roofs = {{rate, fmt::format("Floor: a launch, then {} GB/s",
                                       figure(ceilings.bytes_per_us / 1e3))}},
          .ridge = ceilings.launch_us * ceilings.bytes_per_us};
}

Plot arithmetic_plot(const std::string& place, const Ceilings& ceilings, const std::string& dtype) {
  Plot plot{.title = "Arithmetic on the " + place,
            .x_title = "FLOPs per byte",
            .y_title = "TFLOP/s",
            .x_text = plain_tick,
            .ridge = ceilings.flops_per_us / ceilings.bytes_per_us};
  const auto add_roof = [&](double peak, const std::string& label) {
    plot.roofs.push_back(
        {[=](double intensity) { return std::min(peak, intensity * ceilings.bytes_per_us) / 1e6; },
         label});
  };
  const double peak = ceilings.flops_per_us;
  if (peak <= 0) {
    add_roof(INFINITY, figure(ceilings.bytes_per_us / 1e3) + " GB/s; arithmetic was not measured");
    return plot;
  }
  add_roof(peak, fmt::format("FP16 products: {} TFLOP/s", figure(peak / 1e6)));
  if (dtype == "f32")
    add_roof(peak / 3, fmt::format("FP32 as three of them: {} TFLOP/s", figure(peak / 3e6)));
  return plot;
}

}  // namespace

std::string rooflines(const RunResult& run, const Marks& marks) {
  std::string figures;
  for (const auto& [key, ceilings] : run.ceilings) {
    const std::string place = key == "cpu" ? "CPU" : "GPU";
    Plot memory = memory_plot(place, ceilings);
    Plot arithmetic = arithmetic_plot(place, ceilings, run.dtype);
    for (const OpResult* op : timed_ops(run)) {
      // A place is named after its back end, or else is the CUDA device.
      if (run.ceilings.size() > 1 &&
          key != (run.ceilings.contains(op->backend) ? op->backend : "gpu"))
        continue;
      for (const Row& row : op->rows) {
        if (row.bytes <= 0) continue;
        const double time_us = row.timing.median_us;
        const bool counts = row.flops > 0;
        const double rate = counts ? row.flops / time_us / 1e6 : row.bytes / time_us / 1e3;
        Plot& plot = counts ? arithmetic : memory;
        plot.points.push_back(
            {counts ? row.flops / row.bytes : row.bytes, rate, op->family,
             fmt::format("{} {} ({})\n{} &micro;s, {} {}, {} of the floor", escaped(op->op),
                         escaped(row.label), escaped(solution_name(*op)), figure(time_us),
                         figure(rate), plot.y_title, percent(row.floor_us / time_us))});
      }
    }
    figures += drawn(memory, marks) + drawn(arithmetic, marks);
  }
  if (figures.empty()) return {};
  return fmt::format(R"(<section id="roofline"><header><h2>Roofline</h2></header>
<p>Each mark is a timed case of an op that passed: by its arithmetic if the op counts FLOPs, and else by
its bandwidth. The roofs are the floor's. A mark can lie above its roof,
as a kernel may end with some of its output still in cache.</p>
<div class="plots">{}</div></section>
)",
                     figures);
}

}  // namespace warpsmith::detail
