#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace hearth {

// Drawn on standard error, if that is a terminal, and erased on destruction.
class ProgressBar {
 public:
  ~ProgressBar() {
    if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  void Show(double fraction) {
    constexpr int kCells = 40;
    const int percent = static_cast<int>(fraction * 100);
    if (!on_terminal_ || percent == percent_) return;
    percent_ = percent;
    const std::string filled(percent * kCells / 100, '#');
    std::fputs(fmt::format("\rconverting [{:<{}}] {:3}%", filled, kCells, percent).c_str(), stderr);
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  int percent_ = -1;
};

}  // namespace hearth
