// Lines that a person types, with editing and a history that outlasts the program.
#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace hearth::cli {

class LineEditor {
 public:
  // With `saves_lines`, lines also go to the history file. Otherwise they last only for this run.
  explicit LineEditor(bool saves_lines);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Returns an empty line after Ctrl-C, and nothing after Ctrl-D. Pasted text can have line breaks.
  std::optional<std::string> Read();

 private:
  editline* editor_;
  struct history* history_;
  std::string history_file_;  // Empty if lines are not saved.
};

}  // namespace hearth::cli
