#include "tools/transcribe/destination.h"

#include <cstdio>

#include "tools/cli/terminal.h"

namespace hearth {

Result<Destination> Destination::Open(const std::string& path) {
  if (!path.empty()) HEARTH_TRY(AtomicFile::Create(path));
  return Destination(path);
}

Status Destination::Write(const std::string& text) {
  if (!path_.empty()) {
    text_ += text;
    return {};
  }
  cli::Print(text);
  if (std::ferror(stdout) != 0) return Fail(ErrorCode::kIo, "cannot write to standard output");
  return {};
}

Status Destination::Commit() const { return path_.empty() ? Status() : SaveAs(path_); }

Failure Destination::Salvage(const Error& cause) const {
  if (path_.empty()) return Failure(cause);
  std::error_code unknown;
  const std::string path = std::filesystem::exists(path_, unknown) ? path_ + ".partial" : path_;
  const Status saved = SaveAs(path);
  if (!saved) return Fail(cause.code, "{}; {}", cause.message, saved.error().message);
  return Fail(cause.code, "{}; what was transcribed is in {}", cause.message, path);
}

Status Destination::SaveAs(const std::string& path) const {
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(text_))));
  return file.Commit();
}

}  // namespace hearth
