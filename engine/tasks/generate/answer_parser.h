// Tells apart, as a chat's answer streams, its reasoning, its text and its calls of tools.
//
// What starts like a call and turns out to be none is text, so nothing is lost.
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

// A call is a JSON object with a name and arguments, between these. Where the opening has no
// letters, a call can only start the answer.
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

// Of the JSON object that `text` starts with. Nothing if that does not end.
std::optional<size_t> ObjectLength(std::string_view text);

std::optional<ToolCall> ParseToolCall(std::string_view object);

bool OpensReasoning(std::string_view prompt_end);

class AnswerParser {
 public:
  // `prompt_end` is the last of the prompt's text, which may have opened the reasoning.
  AnswerParser(std::string_view prompt_end, std::optional<CallSyntax> syntax);

  // With `last`, it holds nothing back.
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

  // Each gives false if it needs more text.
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
