#include "engine/base/log.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace hearth {
namespace {

std::atomic<LogLevel> log_level = LogLevel::kInfo;

std::string Prefix(LogLevel level) {
  // The journal reads a priority from "<N>" at the start of a line.
  static const bool to_journal = std::getenv("JOURNAL_STREAM") != nullptr;
  if (to_journal) return fmt::format("<{}>", static_cast<int>(level));
  if (level == LogLevel::kError) return "error: ";
  return level == LogLevel::kWarning ? "warning: " : "";
}

}  // namespace

void SetLogLevel(LogLevel most_verbose) { log_level = most_verbose; }

std::string Printable(std::string_view text) {
  std::string escaped;
  for (const unsigned char byte : text) {
    if (byte < 0x20 || byte == 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += static_cast<char>(byte);
    }
  }
  return escaped;
}

void LogLine(LogLevel level, std::string_view line) {
  if (level > log_level) return;
  const std::string text = Prefix(level) + Printable(line) + '\n';
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace hearth
