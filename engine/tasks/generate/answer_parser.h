// Splits a chat's answer, as it streams, into reasoning, text and tool calls.
//
// Text that starts like a call but turns out not to be one is passed on as text, so nothing is
// lost.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

inline constexpr std::string_view kOpensReasoning = "<think>";
inline constexpr std::string_view kClosesReasoning = "</think>";

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // A JSON object.
};

// A call is a JSON object with a name and arguments, between `opening` and `closing`. If `opening`
// has no letters, a call is recognized only at the start of the answer.
struct CallSyntax {
  std::string opening;
  std::string closing;
  std::set<std::string> names;
};

struct AnswerParts {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;  // Without ids.
};

// The length of the JSON object that `text` starts with, or nullopt if the object is incomplete.
std::optional<size_t> ObjectLength(std::string_view text);

std::optional<ToolCall> ParseToolCall(std::string_view object);

bool OpensReasoning(std::string_view prompt_end);

class AnswerParser {
 public:
  // `prompt_end` is the end of the prompt's text, which may have opened the reasoning.
  AnswerParser(std::string_view prompt_end, std::optional<CallSyntax> syntax);

  // With `last`, no text is held back.
  AnswerParts Push(std::string_view text, bool last);

 private:
  enum class State {
    kStart,
    kReasoningStart,
    kReasoning,
    kAfterReasoning,
    kTextStart,
    kText,
    kCall,
    kAfterCall
  };

  // Each returns false if it needs more text.
  bool Advance(bool last, AnswerParts& parts);
  bool SkipSpace(State next);
  bool LookFor(std::string_view start, bool last, State found, State otherwise);
  bool CopyUntil(std::string_view marker, bool last, std::string& out);
  bool ReadCall(bool last, AnswerParts& parts);
  bool LeaveCall(bool last);
  bool IsMarked() const;

  std::optional<CallSyntax> syntax_;
  State state_ = State::kStart;
  std::string held_;
};

}  // namespace hearth
