// Logs one line per event on standard error, from any thread. Never log prompt or answer text.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace hearth {

// The values are syslog's priorities.
enum class LogLevel { kError = 3, kWarning = 4, kInfo = 6, kDebug = 7 };

void SetLogLevel(LogLevel most_verbose);

// Escapes control characters, so that a name from a client or a file cannot forge a log line.
std::string Printable(std::string_view text);

// Passes `line` through Printable.
void LogLine(LogLevel level, std::string_view line);

template <class... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  LogLine(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace hearth
