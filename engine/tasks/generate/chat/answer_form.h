// How a model writes an answer: its reasoning, its text and its tool calls. It is learned from the
// model's chat template, and serves both the parser and the grammar. Every string is a marker
// (markers.h).
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/tasks/generate/constraint/notation.h"

namespace hearth {

// The calls are: trigger, lead, named, arguments, any number of (joint, named, arguments), closing.
struct CallForm {
  std::string trigger;  // Once this is written, a call must follow.
  std::string lead;
  std::string named;  // Starts with the tool's name.
  std::optional<std::string> joint;
  std::string closing;
  // An answer's text might start as the trigger does. So it counts only at the start, and only with
  // a tool's name after it.
  bool is_ambiguous = false;

  Notation notation;
  ArgumentFrames frames;  // Without any, the arguments are an object in the notation.
};

struct AnswerForm {
  // A blank opening means that only the prompt can open the reasoning.
  std::string reasoning_opening = "<think>";
  std::string reasoning_closing = "\n</think>";
  std::string text_after_reasoning = "\n\n";
  std::string call_after_reasoning;  // Before the trigger.
  // Whether the model is known to reason. Otherwise the usual tags are merely recognized.
  bool reasons = false;
  bool reasons_unless_closed = false;  // For a blank opening.

  std::string text_opening;
  std::string text_closing;
  std::string call_opening;  // Before the trigger, in an answer that starts with a call.

  std::optional<CallForm> calls;
};

// For each tool's name, the types that each of its arguments may have. The empty key stands for
// those that the schema does not name.
using ToolSignatures = std::map<std::string, std::map<std::string, Types>, std::less<>>;

}  // namespace hearth
