#include "tools/cli/line_editor.h"

#include <histedit.h>
#include <sys/stat.h>

#include <clocale>
#include <csignal>
#include <filesystem>

#include "ipc/locations.h"

namespace hearth::cli {
namespace {

constexpr int kHistoryLines = 500;

volatile std::sig_atomic_t interrupted = 0;

const char* Prompt(EditLine*) { return "> "; }

}  // namespace

LineEditor::LineEditor() {
  // Without a locale of their own, it would drop all but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("hearth", stdin, stderr, stderr);
  history_ = history_init();
  HistEvent ignored;
  history(history_, &ignored, H_SETSIZE, kHistoryLines);
  history(history_, &ignored, H_SETUNIQUE, 1);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_PROMPT, Prompt);
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_HIST, history, history_);
  const std::string folder = ipc::UserStateFolder();
  if (folder.empty()) return;
  umask(S_IRWXG | S_IRWXO);
  std::error_code unwritable;
  std::filesystem::create_directories(folder, unwritable);
  history_file_ = folder + "/chat-history";
  history(history_, &ignored, H_LOAD, history_file_.c_str());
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
  HistEvent ignored;
  if (!line.empty()) history(history_, &ignored, H_ENTER, line.c_str());
  if (!history_file_.empty()) history(history_, &ignored, H_SAVE, history_file_.c_str());
  return line;
}

}  // namespace hearth::cli
