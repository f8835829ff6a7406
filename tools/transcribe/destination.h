// Where a transcript goes: standard output as it comes, or a file at the end.
#pragma once

#include <string>

#include "engine/base/file.h"

namespace hearth {

class Destination {
 public:
  // An empty path is standard output. A file that cannot be written fails now, before the work.
  static Result<Destination> Open(const std::string& path);

  Status Write(const std::string& text);
  Status Commit() const;

  // Keeps an incomplete transcript, beside any file that is already there. Adds to `cause` where.
  Failure Salvage(const Error& cause) const;

 private:
  explicit Destination(std::string path) : path_(std::move(path)) {}

  Status SaveAs(const std::string& path) const;

  std::string path_;
  std::string text_;
};

}  // namespace hearth
