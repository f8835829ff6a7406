#include "engine/tasks/generate/answer_parser.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"

namespace hearth {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

size_t SpaceLength(std::string_view text) {
  return std::min(text.find_first_not_of(kSpace), text.size());
}

std::string_view WithoutLastSpace(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace

std::optional<size_t> ObjectLength(std::string_view text) {
  JsonBrackets brackets;
  for (size_t at = 0; at < text.size(); ++at) {
    brackets.Push(text[at]);
    if (brackets.depth() == 0) return at + 1;
  }
  return std::nullopt;
}

std::optional<ToolCall> ParseToolCall(std::string_view object) {
  const Json call = ParseJson(object, "").value_or(Json());
  Json arguments = Field(call, call.contains("parameters") ? "parameters" : "arguments");
  const size_t keys = 1 + call.count("parameters") + call.count("arguments");
  if (arguments.is_null() && call.size() == keys) arguments = Json::object();
  if (arguments.is_string())
    arguments = ParseJson(arguments.get<std::string>(), "").value_or(Json());
  if (!Field(call, "name").is_string() || !arguments.is_object()) return std::nullopt;
  return ToolCall{"", call["name"], Dump(arguments)};
}

bool OpensReasoning(std::string_view prompt_end) {
  return WithoutLastSpace(prompt_end).ends_with(kOpensReasoning);
}

AnswerParser::AnswerParser(std::string_view prompt_end, std::optional<CallSyntax> syntax)
    : syntax_(std::move(syntax)) {
  if (OpensReasoning(prompt_end)) state_ = State::kReasoningStart;
}

AnswerParts AnswerParser::Push(std::string_view text, bool last) {
  AnswerParts parts;
  held_ += text;
  while (!held_.empty() && Advance(last, parts)) {
  }
  return parts;
}

bool AnswerParser::IsMarked() const {
  return syntax_ &&
         std::ranges::any_of(syntax_->opening, [](char c) { return c >= 'a' && c <= 'z'; });
}

bool AnswerParser::Advance(bool last, AnswerParts& parts) {
  switch (state_) {
    case State::kStart:
      if (!LookFor(kOpensReasoning, last, State::kReasoningStart, State::kTextStart)) return false;
      if (state_ != State::kTextStart) held_.erase(0, SpaceLength(held_) + kOpensReasoning.size());
      return true;
    case State::kReasoningStart: return SkipSpace(State::kReasoning);
    case State::kReasoning:
      if (!CopyUntil(kClosesReasoning, last, parts.reasoning)) return false;
      held_.erase(0, kClosesReasoning.size());
      state_ = State::kAfterReasoning;
      return true;
    case State::kAfterReasoning: return SkipSpace(State::kTextStart);
    case State::kTextStart:
      if (syntax_ && !IsMarked()) {
        return LookFor((syntax_->opening + "{").substr(0, 1), last, State::kCall, State::kText);
      }
      state_ = State::kText;
      return true;
    case State::kText:
      if (!IsMarked()) parts.text += std::exchange(held_, "");
      if (held_.empty() || !CopyUntil(syntax_->opening, last, parts.text)) return false;
      state_ = State::kCall;
      return true;
    case State::kCall: return ReadCall(last, parts);
    case State::kAfterCall: return LeaveCall(last);
  }
  return false;
}

bool AnswerParser::SkipSpace(State next) {
  held_.erase(0, SpaceLength(held_));
  if (!held_.empty()) state_ = next;
  return true;
}

bool AnswerParser::LookFor(std::string_view start, bool last, State found, State otherwise) {
  const std::string_view rest = std::string_view(held_).substr(SpaceLength(held_));
  if (!last && rest.size() < start.size() && start.starts_with(rest)) return false;
  state_ = rest.starts_with(start) ? found : otherwise;
  return true;
}

// Leaves the marker at the start of what is held, and drops the white space before it.
bool AnswerParser::CopyUntil(std::string_view marker, bool last, std::string& out) {
  const std::string_view held = held_;
  const size_t found = held.find(marker);
  size_t end = found;
  if (found == std::string_view::npos) {
    end = held.size() - std::min(held.size(), last ? 0 : marker.size());
    while (!marker.starts_with(held.substr(end))) ++end;
  }
  const bool is_there = found != std::string_view::npos;
  const size_t copied = last && !is_there ? end : WithoutLastSpace(held.substr(0, end)).size();
  out += held.substr(0, copied);
  held_.erase(0, is_there ? found : copied);
  return is_there;
}

bool AnswerParser::ReadCall(bool last, AnswerParts& parts) {
  const size_t marker = held_.starts_with(syntax_->opening) ? syntax_->opening.size() : 0;
  const size_t start = std::min(held_.find_first_not_of(" \t\r\n[", marker), held_.size());
  const std::string_view rest = std::string_view(held_).substr(start);
  const std::optional<size_t> length = ObjectLength(rest);
  if (!length && !last) return false;
  std::optional<ToolCall> call = length ? ParseToolCall(rest.substr(0, *length)) : std::nullopt;
  const bool is_call = length && call && syntax_->names.contains(call->name);
  if (is_call) {
    parts.calls.push_back(std::move(*call));
    held_.erase(0, start + *length);
  } else {
    parts.text += held_.substr(0, marker);
    held_.erase(0, marker);
  }
  state_ = is_call ? State::kAfterCall : State::kText;
  return true;
}

bool AnswerParser::LeaveCall(bool last) {
  const std::string& closing = syntax_->closing;
  held_.erase(0, held_.find_first_not_of(" \t\r\n,;]"));
  if (!closing.empty() && held_.starts_with(closing)) {
    held_.erase(0, closing.size());
    return true;
  }
  if (held_.empty() || (!last && closing.starts_with(held_))) return false;
  state_ = held_[0] == '{' ? State::kCall : State::kText;
  return true;
}

}  // namespace hearth
