// Lines that a person types, with editing and a history that outlasts the program.
#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace hearth::cli {

class LineEditor {
 public:
  // Unless it `saves_lines`, they are in the history only until the program ends.
  explicit LineEditor(bool saves_lines);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Empty after Ctrl-C, and nothing after Ctrl-D.
  std::optional<std::string> Read();

 private:
  editline* editor_;
  struct history* history_;
  std::string history_file_;  // Empty if lines are not saved.
};

}  // namespace hearth::cli
