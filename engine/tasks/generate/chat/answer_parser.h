// Splits a chat's answer, as it streams, into reasoning, text and tool calls. The result does not
// depend on where the stream is cut.
//
// Text that starts like a call but turns out not to be one is passed on as text, so nothing is
// lost.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tasks/generate/chat/argument_parser.h"
#include "engine/tasks/generate/chat/markers.h"

namespace hearth {

struct AnswerParts {
  struct CallPart {
    std::string name;
    std::string arguments;  // A call's parts add up to a JSON object.
    bool is_first = false;
    bool is_last = false;  // Never comes for a call that is cut off.
  };

  std::string text;
  std::string reasoning;
  std::vector<CallPart> calls;
};

class AnswerParser {
 public:
  enum class Start : uint8_t { kFresh, kInReasoning, kInText };

  struct Options {
    AnswerForm form;
    ToolSignatures tools;  // Without any, no call is looked for.
    Start start = Start::kFresh;
    bool calls_within_text = true;
    // The caller passes on each part of a call, so one that is cut off does not become text too.
    bool streams_calls = false;
  };

  explicit AnswerParser(std::shared_ptr<const Options> options);

  // Whether `code` is in any marker. Other special tokens must be left out of the text.
  bool Knows(std::string_view code) const;

  // `text` is valid UTF-8 but for those codes. With `last`, nothing is held back.
  void Push(std::string_view text, bool last, AnswerParts& parts);

  bool in_reasoning() const { return state_ == State::kReasoning; }
  // Whether any further text would come out as it is.
  bool passes_text() const { return state_ == State::kText && held_.empty(); }

  // A place where a constraint can take over: the end of the reasoning, or a call's trigger.
  struct Turn {
    bool is_call;
    std::string text;  // All that came after it.
  };
  // The latest since the last call of this.
  std::optional<Turn> TakeTurn() { return std::exchange(turn_, std::nullopt); }

 private:
  enum class State : uint8_t {
    kBetween,
    kHeader,
    kReasoning,
    kText,
    kName,
    kArguments,
    kAfterCall
  };

  // Each returns false if it needs more text.
  bool Advance(bool last, AnswerParts& parts);
  bool ReadOpening(bool last);
  bool ReadHeader(bool last);
  bool ReadReasoning(bool last, AnswerParts& parts);
  bool ReadText(bool last, AnswerParts& parts);
  bool ReadName(bool last, AnswerParts& parts);
  bool ReadArguments(bool last, AnswerParts& parts);
  bool ReadAfterCall(bool last);

  MarkerMatch MatchTrigger(const std::string& opening, bool last) const;
  void OpenCall(size_t trigger_bytes);
  void Take(size_t bytes);
  void GiveUpCall(AnswerParts& parts);

  std::shared_ptr<const Options> options_;
  const AnswerForm* form_;
  const CallForm* calls_;  // Null if no call is looked for.
  State state_;
  bool at_start_ = true;  // Nothing has come out, or been dropped.
  bool skips_space_ = false;
  std::string held_;
  std::optional<Turn> turn_;

  // Of the open call.
  std::string lead_, written_, name_, json_;
  std::optional<ArgumentParser> arguments_;
};

// Where the answer starts, if the prompt ends with `prompt_end`.
AnswerParser::Start StartAfter(const AnswerForm& form, std::string_view prompt_end);

}  // namespace hearth
