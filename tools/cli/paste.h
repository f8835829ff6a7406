// Makes libedit keep pasted lines together, so that a paragraph is one message.
//
// Most terminals mark a paste's start and end when they are asked to (bracketed paste). A serial
// console does not, so a line break that more input follows at once counts as pasted too.
#pragma once

struct editline;

namespace hearth::cli {

void BindPasteKeys(editline* editor);

// Call it before each line is read.
void PrepareForPaste();

// Makes the next el_gets start with the line that a signal interrupted.
void RestoreLine(editline* editor);

// Asks the terminal to mark pastes, or to stop. It is safe in a signal handler.
void MarkPastes(bool on);

}  // namespace hearth::cli
