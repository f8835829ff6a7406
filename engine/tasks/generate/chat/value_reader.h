// Rewrites one value as compact JSON while it streams. It may be in JSON, in Python's notation, or
// in a template's own.
#pragma once

#include <string>
#include <string_view>

#include "engine/tasks/generate/constraint/notation.h"

namespace hearth {

class ValueReader {
 public:
  // `notation` must outlive the reader.
  explicit ValueReader(const Notation& notation) : notation_(&notation) {}

  // Appends to `json`, and returns how much of `text` it took. The caller must validate the result.
  size_t Read(std::string_view text, bool last, std::string& json);

  bool done() const { return done_; }

 private:
  size_t ReadInString(std::string_view text, std::string& json);
  size_t ReadOutside(std::string_view text, bool last, std::string& json);
  size_t ReadWord(std::string_view text, bool last, std::string& json);

  const Notation* notation_;
  std::string brackets_;  // Those that are open.
  std::string quote_;     // Of the open string, if any.
  bool expects_key_ = false;
  bool done_ = false;
};

// Appends raw text as the inside of a JSON string, without any special tokens.
void AppendEscaped(std::string_view text, std::string& json);

}  // namespace hearth
