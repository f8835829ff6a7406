#include "tools/cli/paste.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

namespace hearth::cli {
namespace {

// Far less than between two keystrokes, and more than between two bytes at 9,600 baud.
constexpr int kPasteGapMs = 10;

// Enter is bound to OnEnter, which ends a line by sending these keys to libedit's own command.
constexpr char kAcceptKeys[] = "\030\r";
constexpr char kAcceptBinding[] = "^X^M";
// These keys make libedit call OnRestore.
constexpr char kRestoreKeys[] = "\030\022";
constexpr char kRestoreBinding[] = "^X^R";

bool has_brackets = false;
// Lines that came before the prompt were typed during an answer, however closely they follow.
bool is_typed_ahead = false;
// The line break that OnEnter inserted last, if the other half of a CRLF may follow.
int pending_break = 0;
std::wstring line_to_restore;

bool InputComesWithin(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, milliseconds) == 1 && (input.revents & POLLIN) != 0;
}

bool IsBreak(wchar_t key) { return key == L'\r' || key == L'\n'; }

unsigned char OnPasteStart(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kPasteEnd = L"\033[201~";
  std::wstring text;
  wchar_t unpaired = 0;
  for (wchar_t key = 0; !text.ends_with(kPasteEnd);) {
    if (el_wgetc(editor, &key) != 1) {
      // After Ctrl-Z, the line is restored and the rest comes as an unmarked paste.
      el_winsertstr(editor, text.c_str());
      return CC_EOF;
    }
    // The terminal's modes may have swapped the two characters of a CRLF.
    const bool ends_pair = IsBreak(key) && unpaired != 0 && key != unpaired;
    unpaired = IsBreak(key) && !ends_pair ? key : 0;
    if (!ends_pair && key != 0) text += IsBreak(key) ? L'\n' : key;
  }
  text.resize(text.size() - kPasteEnd.size());
  el_winsertstr(editor, text.c_str());
  // The rest is typed, so the next Enter sends the message.
  is_typed_ahead = true;
  return CC_REFRESH;
}

unsigned char OnEnter(EditLine* editor, int key) {
  const LineInfoW& line = *el_wline(editor);
  const bool ends_pair = pending_break != 0 && key != pending_break && line.cursor > line.buffer &&
                         line.cursor[-1] == L'\n';
  std::array<wchar_t, 2> next{};
  if (!is_typed_ahead && InputComesWithin(kPasteGapMs)) el_wgetc(editor, next.data());
  // A control key such as Ctrl-D is no pasted text, and belongs to the next line.
  const bool text_follows = next[0] >= L' ' || next[0] == L'\t' || IsBreak(next[0]);
  if (!text_follows) el_push(editor, kAcceptKeys);
  if (next[0] != 0) el_wpush(editor, next.data());
  if (!text_follows) return CC_NORM;
  pending_break = ends_pair ? 0 : key;
  if (!ends_pair) el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

unsigned char OnRestore(EditLine* editor, int /*key*/) {
  el_winsertstr(editor, std::exchange(line_to_restore, {}).c_str());
  return CC_REFRESH;
}

}  // namespace

void BindPasteKeys(EditLine* editor) {
  const char* terminal = std::getenv("TERM");
  has_brackets =
      terminal != nullptr && std::string_view(terminal) != "dumb" && isatty(STDERR_FILENO) != 0;
  // el_set would leak its wide copies of these strings.
  el_wset(editor, EL_ADDFN, L"hearth-paste", L"Insert pasted text", OnPasteStart);
  el_wset(editor, EL_ADDFN, L"hearth-enter", L"End the line, unless it is pasted", OnEnter);
  el_set(editor, EL_BIND, "\\e[200~", "hearth-paste", nullptr);
  el_wset(editor, EL_ADDFN, L"hearth-restore", L"Insert the interrupted line", OnRestore);
  el_set(editor, EL_BIND, kRestoreBinding, "hearth-restore", nullptr);
  el_set(editor, EL_BIND, "\\e[201~", "ed-ignore", nullptr);
  el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);  // Or an unmarked paste loses its tabs.
  el_set(editor, EL_BIND, kAcceptBinding, "ed-newline", nullptr);
  for (const char* enter : {"^J", "^M"}) el_set(editor, EL_BIND, enter, "hearth-enter", nullptr);
}

void PrepareForPaste() {
  is_typed_ahead = InputComesWithin(0);
  pending_break = 0;
}

// Replaying the line as keys would take its line breaks for Enter.
void RestoreLine(EditLine* editor) {
  const LineInfoW& line = *el_wline(editor);
  line_to_restore.assign(line.buffer, line.lastchar);
  el_push(editor, kRestoreKeys);
}

void MarkPastes(bool on) {
  const std::string_view sequence = on ? "\033[?2004h" : "\033[?2004l";
  if (has_brackets) std::ignore = write(STDERR_FILENO, sequence.data(), sequence.size());
}

}  // namespace hearth::cli
