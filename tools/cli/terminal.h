// Text on its way to and from a person.
#pragma once

#include <cstdint>
#include <cstdio>
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "ipc/client/hearth.hpp"

namespace hearth::cli {

// Escapes control characters other than newline and tab, so that text cannot control a terminal.
std::string Printable(std::string_view text);

// Writes to standard output at once: as it is to a file or a pipe, and Printable to a terminal.
void Print(std::string_view text);

// Puts the cause on standard error, and returns kExitFailure.
int Complain(std::string_view cause);

// "142.6 MiB".
std::string FormatBytes(uint64_t bytes);

std::string FormatTime(std::time_t seconds);

// Rows of equally many cells, set in columns.
using Table = std::vector<std::vector<std::string>>;
std::string FormatTable(const Table& table);

void DropByteOrderMark(std::string& text);

// With LF for each CRLF or CR, and no byte-order mark.
std::string PlainLines(std::string_view text);
// The same for a command-line argument, which a shell may have read from a file.
std::string Plain(std::string_view text);

// Reads all of `file`, without its byte-order mark. `name` is for messages.
client::Result<std::string> ReadText(std::FILE* file, std::string_view name);
client::Result<std::string> ReadText(const std::string& path);

// The next line of standard input without its LF, CRLF or CR. Nothing at the end of the input.
client::Result<std::optional<std::string>> ReadLine();

}  // namespace hearth::cli
