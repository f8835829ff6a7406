#include "tools/cli/line_editor.h"

#include <histedit.h>
#include <sys/stat.h>

#include <clocale>
#include <csignal>
#include <filesystem>

#include "tools/cli/chat_history.h"

namespace hearth::cli {
namespace {

constexpr int kHistoryLines = 500;

volatile std::sig_atomic_t interrupted = 0;

const char* Prompt(EditLine*) { return "> "; }

History* LoadHistory(const std::string& file) {
  History* lines = history_init();
  HistEvent ignored;
  history(lines, &ignored, H_SETSIZE, kHistoryLines);
  history(lines, &ignored, H_SETUNIQUE, 1);
  if (!file.empty()) history(lines, &ignored, H_LOAD, file.c_str());
  return lines;
}

// It reads the file again, so as not to bring back what `hearth forget` has erased meanwhile.
void AppendToFile(const std::string& file, const std::string& line) {
  umask(S_IRWXG | S_IRWXO);
  std::error_code unwritable;
  std::filesystem::create_directories(std::filesystem::path(file).parent_path(), unwritable);
  History* lines = LoadHistory(file);
  HistEvent ignored;
  history(lines, &ignored, H_ENTER, line.c_str());
  history(lines, &ignored, H_SAVE, file.c_str());
  history_end(lines);
}

}  // namespace

LineEditor::LineEditor(bool saves_lines) : history_file_(saves_lines ? ChatHistoryFile() : "") {
  // Without a locale of their own, it would drop all but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("hearth", stdin, stderr, stderr);
  history_ = LoadHistory(ChatHistoryFile());
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_PROMPT, Prompt);
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_HIST, history, history_);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::Read() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  sigaction(SIGINT, &action, nullptr);
  interrupted = 0;
  int count = 0;
  const char* typed = el_gets(editor_, &count);
  if (typed == nullptr) {
    std::fputs("\n", stderr);
    return interrupted != 0 ? std::optional<std::string>("") : std::nullopt;
  }
  std::string line = typed;
  line.erase(line.find_last_not_of("\r\n") + 1);
  if (line.empty()) return line;
  HistEvent ignored;
  history(history_, &ignored, H_ENTER, line.c_str());
  if (!history_file_.empty()) AppendToFile(history_file_, line);
  return line;
}

}  // namespace hearth::cli
