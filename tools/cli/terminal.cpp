#include "tools/cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tools/cli/commands.h"

namespace hearth::cli {
namespace {

// No request can carry more, and an endless input must not fill the memory.
constexpr size_t kMaxInputBytes = size_t{4} << 20;

client::Error CannotRead(std::string_view name) {
  return {HEARTH_ERROR_IO, fmt::format("cannot read {}: {}", name, std::strerror(errno))};
}

// Up to and including the first of `last`, or to the end of the file.
client::Result<std::string> ReadThrough(std::FILE* file, std::string_view last,
                                        std::string_view name) {
  std::string text;
  for (int byte = 0; (byte = getc_unlocked(file)) != EOF;) {
    if (text.size() == kMaxInputBytes) {
      return client::Error{
          HEARTH_ERROR_RESOURCE_EXHAUSTED,
          fmt::format("{} is longer than the limit of {} bytes", name, kMaxInputBytes)};
    }
    text += static_cast<char>(byte);
    if (last.find(text.back()) != std::string_view::npos) break;
  }
  if (std::ferror(file) != 0) return CannotRead(name);
  return text;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : 0);
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // The C1 controls, in UTF-8.
      shown += fmt::format("\\u{:04x}", next);
      ++at;
    } else if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[at];
    }
  }
  return shown;
}

void Print(std::string_view text) {
  static const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  const std::string shown = to_terminal ? Printable(text) : std::string(text);
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  std::fflush(stdout);
}

int Complain(std::string_view cause) {
  std::fprintf(stderr, "hearth: %s\n", Printable(cause).c_str());
  return kExitFailure;
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, *prefix);
}

std::string FormatTime(std::time_t seconds) {
  std::tm local{};
  char text[64];
  localtime_r(&seconds, &local);
  return {text, std::strftime(text, sizeof text, "%F %T %Z", &local)};
}

std::string FormatTable(const Table& table) {
  std::vector<size_t> widths(table[0].size() - 1);
  for (const auto& row : table) {
    for (size_t at = 0; at < widths.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t at = 0; at < widths.size(); ++at)
      text += fmt::format("{:<{}}  ", row[at], widths[at]);
    text += row.back() + '\n';
  }
  return text;
}

void DropByteOrderMark(std::string& text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (text.starts_with(kMark)) text.erase(0, kMark.size());
}

std::string PlainLines(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  DropByteOrderMark(plain);
  return plain;
}

std::string Plain(std::string_view text) {
  // "$(cat FILE)" drops the line ends at the end, but stops at a CR.
  if (text.ends_with('\r')) text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  return PlainLines(text);
}

client::Result<std::string> ReadText(std::FILE* file, std::string_view name) {
  auto text = ReadThrough(file, "", name);
  if (text) DropByteOrderMark(*text);
  return text;
}

client::Result<std::string> ReadText(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return CannotRead(path);
  auto text = ReadText(file, path);
  std::fclose(file);
  return text;
}

client::Result<std::optional<std::string>> ReadLine() {
  // Looking for the LF of a CRLF at once would wait for a line that has not been sent.
  static bool after_cr = false;
  if (std::exchange(after_cr, false)) {
    if (const int next = getc_unlocked(stdin); next != '\n') std::ungetc(next, stdin);
  }
  auto line = ReadThrough(stdin, "\r\n", "a line of standard input");
  if (!line) return line.error();
  if (line->empty()) return std::optional<std::string>();
  after_cr = line->ends_with('\r');
  if (after_cr || line->ends_with('\n')) line->pop_back();
  return std::optional(std::move(*line));
}

}  // namespace hearth::cli
