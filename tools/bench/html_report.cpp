#include <algorithm>
#include <cmath>

#include "tools/bench/report.h"

namespace hearth {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Hearth benchmark</title>
<style>
:root { color-scheme: light dark; --ink: #c2410c; }
body { font: 15px system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
pre { overflow-x: auto; }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(22rem, 1fr)); gap: 1.5rem; }
figure { margin: 0; }
figcaption { font-weight: 600; margin-bottom: .3rem; }
svg { width: 100%; font-size: 12px; fill: currentColor; }
.grid { stroke: #8884; }
.line { stroke: var(--ink); stroke-width: 2; fill: none; }
.mark { fill: var(--ink); }
</style>
<h1>Hearth benchmark</h1>
)";

constexpr int kWidth = 460;

std::string Escaped(std::string_view text) {
  std::string html;
  for (const char c : text) html += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  return html;
}

std::string Figure(std::string_view caption, int height, const std::string& shapes) {
  return fmt::format(
      "<figure><figcaption>{0}</figcaption><svg role=\"img\" aria-label=\"{0}\" "
      "viewBox=\"0 0 {1} {2}\">{3}</svg></figure>\n",
      caption, kWidth, height, shapes);
}

std::string Text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     Escaped(text));
}

// 1, 2 or 5 times a power of ten, giving at most five steps.
double GridStep(double highest) {
  const double unit = std::pow(10, std::floor(std::log10(highest / 5)));
  for (const double factor : {1, 2, 5}) {
    if (highest <= 5 * factor * unit) return factor * unit;
  }
  return 10 * unit;
}

// Medians, with a bar from the lowest run to the highest.
std::string Plot(std::string_view caption, std::string_view axis,
                 const std::vector<Throughput>& results, int Workload::*variable,
                 Spread Throughput::*figure) {
  constexpr double kLeft = 52, kRight = kWidth - 30, kTop = 24, kBottom = 220;
  double highest = 0;
  for (const Throughput& result : results) highest = std::max(highest, (result.*figure).highest);
  if (highest == 0) return "";
  const double step = GridStep(highest);
  const int steps = static_cast<int>(std::ceil(highest / step));
  const int first = results.front().workload.*variable;
  const int range = std::max(1, results.back().workload.*variable - first);
  const auto y = [&](double value) { return kBottom - (kBottom - kTop) * value / (steps * step); };

  std::string shapes = Text((kLeft + kRight) / 2, kBottom + 36, "middle", axis);
  for (int line = 0; line <= steps; ++line) {
    shapes += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y(line * step),
                          kRight + 10) +
              Text(kLeft - 6, y(line * step) + 4, "end", fmt::format("{:g}", line * step));
  }
  std::string points;
  for (const Throughput& result : results) {
    const Spread& spread = result.*figure;
    const int value = result.workload.*variable;
    const double x = kLeft + 20 + (kRight - kLeft - 20) * (value - first) / range;
    points += fmt::format("{:.1f},{:.1f} ", x, y(spread.median));
    shapes += fmt::format(R"(<path class="line" d="M{0:.1f} {1:.1f}V{2:.1f}"/>)"
                          R"(<circle class="mark" cx="{0:.1f}" cy="{3:.1f}" r="3.5"/>)",
                          x, y(spread.lowest), y(spread.highest), y(spread.median)) +
              Text(x, y(spread.highest) - 8, "middle", fmt::format("{:.1f}", spread.median)) +
              Text(x, kBottom + 18, "middle", std::to_string(value));
  }
  shapes += fmt::format(R"(<polyline class="line" points="{}"/>)", points);
  return Figure(caption, static_cast<int>(kBottom) + 44, shapes);
}

std::string Bars(std::string_view caption, const Profile& profile) {
  constexpr int kLeft = 150, kLongest = 240, kRowHeight = 20;
  const auto ranked = Ranked(profile);
  if (ranked.empty() || ranked[0].second == 0) return "";
  std::string shapes;
  int y = 0;
  for (const auto& [label, seconds] : ranked) {
    const double length = kLongest * seconds / ranked[0].second;
    shapes += Text(kLeft - 6, y + 14, "end", label) +
              fmt::format(R"(<rect class="mark" x="{}" y="{}" width="{:.1f}" height="14"/>)", kLeft,
                          y + 3, length) +
              Text(kLeft + length + 6, y + 14, "start", fmt::format("{:.1f}", seconds * 1e3));
    y += kRowHeight;
  }
  return Figure(caption, y, shapes);
}

}  // namespace

std::string ReportHtml(const BenchReport& report) {
  return fmt::format("{}<pre>{}</pre>\n<main>\n", kHead, Escaped(SummaryText(report))) +
         Plot("Prefill by depth, tokens a second", "tokens already cached", report.by_depth,
              &Workload::depth, &Throughput::prefill) +
         Plot("Decode by depth, tokens a second", "tokens already cached", report.by_depth,
              &Workload::depth, &Throughput::decode) +
         Bars("Prefill by operator, ms a run", report.throughput.prefill_profile) +
         Bars("Decode by operator, ms a run", report.throughput.decode_profile) +
         Plot("Decode by streams, tokens a second, summed", "streams", report.by_streams,
              &Workload::streams, &Throughput::decode) +
         "</main></html>\n";
}

}  // namespace hearth
