// Where a transcript is written: to standard output as it arrives, or to a file at the end.
#pragma once

#include <string>

#include "engine/base/file.h"

namespace hearth {

class Destination {
 public:
  // An empty path means standard output. An unwritable file fails here, before any work is done.
  static Result<Destination> Open(const std::string& path);

  Status Write(const std::string& text);
  Status Commit() const;

  // After a failure, saves the incomplete transcript without overwriting an existing file. Returns
  // `cause`, extended to say where the transcript was saved.
  Failure Salvage(const Error& cause) const;

 private:
  explicit Destination(std::string path) : path_(std::move(path)) {}

  Status SaveAs(const std::string& path) const;

  std::string path_;
  std::string text_;
};

}  // namespace hearth
