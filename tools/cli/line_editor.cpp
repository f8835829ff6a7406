#include "tools/cli/line_editor.h"

#include <histedit.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <filesystem>

#include "tools/cli/chat_history.h"
#include "tools/cli/paste.h"

namespace hearth::cli {
namespace {

constexpr int kHistoryLines = 500;

volatile std::sig_atomic_t interrupted = 0, resumed = 0;
termios usual_mode;

// Gives the terminal back, and lets the signal stop or end this process.
void PassOn(int number) {
  const int interrupted_errno = errno;
  termios editing_mode{};
  tcgetattr(STDIN_FILENO, &editing_mode);
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
  struct sigaction usual {
  }, own{};
  sigaction(number, &usual, &own);
  MarkPastes(false);
  // The signal is blocked while its handler runs.
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  MarkPastes(true);
  sigaction(number, &own, nullptr);
  tcsetattr(STDIN_FILENO, TCSANOW, &editing_mode);
  resumed = 1;
  errno = interrupted_errno;
}

// While a line is edited. libedit's own handlers would send each signal on to the process group.
class SignalHandlers {
 public:
  SignalHandlers() {
    tcgetattr(STDIN_FILENO, &usual_mode);
    for (size_t index = 0; index < kSignals.size(); ++index) {
      struct sigaction action {};
      action.sa_handler = kSignals[index] == SIGINT ? [](int) { interrupted = 1; } : PassOn;
      sigaction(kSignals[index], nullptr, &earlier_[index]);
      if (kSignals[index] == SIGINT || earlier_[index].sa_handler != SIG_IGN)
        sigaction(kSignals[index], &action, nullptr);
    }
  }
  SignalHandlers(const SignalHandlers&) = delete;
  SignalHandlers& operator=(const SignalHandlers&) = delete;
  ~SignalHandlers() {
    for (size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals[index], &earlier_[index], nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

  std::array<struct sigaction, kSignals.size()> earlier_{};
};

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
  el_set(editor_, EL_HIST, history, history_);
  BindPasteKeys(editor_);
}

LineEditor::~LineEditor() {
  MarkPastes(false);
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::Read() {
  const SignalHandlers handlers;
  const char* typed = nullptr;
  PrepareForPaste();
  // It stays on during the answer, when a person may paste the next message already.
  MarkPastes(true);
  for (;;) {
    interrupted = 0;
    resumed = 0;
    el_resize(editor_);
    int count = 0;
    typed = el_gets(editor_, &count);
    if (typed != nullptr || resumed == 0) break;
    // After Ctrl-Z, the prompt comes again with what was typed so far.
    RestoreLine(editor_);
  }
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
