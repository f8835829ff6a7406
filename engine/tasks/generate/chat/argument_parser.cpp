#include "engine/tasks/generate/chat/argument_parser.h"

#include <algorithm>

#include "engine/tasks/generate/chat/markers.h"

namespace hearth {

size_t ArgumentParser::Read(std::string_view text, bool last, std::string& json) {
  if (form_->frames.frames.empty()) {
    const size_t taken = value_.Read(text, last, json);
    if (value_.done()) state_ = State::kDone;
    return taken;
  }
  size_t at = 0;
  while (!done()) {
    const std::optional<size_t> taken = Step(text.substr(at), last, json);
    if (!taken) break;
    at += *taken;
  }
  return at;
}

std::optional<size_t> ArgumentParser::Step(std::string_view text, bool last, std::string& json) {
  if (state_ == State::kNextKey) return ReadKey(text, last, json);
  if (state_ == State::kText) return ReadText(text, json);
  if (state_ == State::kTextStart) {
    const std::string_view opening = frame_->after_key;
    const std::string_view space = opening.substr(WithoutLastSpace(opening).size());
    if (text.size() < space.size() && space.starts_with(text)) return std::nullopt;
    state_ = State::kText;
    return text.starts_with(space) ? space.size() : 0;
  }
  if (state_ == State::kValue) {
    const size_t taken = value_.Read(text, last, json);
    if (value_.done()) state_ = State::kAfterValue;
    return taken > 0 || value_.done() ? std::optional(taken) : std::nullopt;
  }
  const MarkerMatch end = MatchMarker(frame_->after_value, text, last);
  if (end.result == MarkerMatch::kMaybe) return std::nullopt;
  state_ = end.result == MarkerMatch::kYes ? State::kNextKey : State::kDone;
  return end.length;
}

std::optional<size_t> ArgumentParser::ReadKey(std::string_view text, bool last, std::string& json) {
  bool may_come = false;
  const auto matches = [&](const std::string& marker) {
    const MarkerMatch match = MatchMarker(marker, text, last);
    may_come |= match.result == MarkerMatch::kMaybe;
    return match;
  };
  const bool closes = IsBlank(form_->closing) ? last && IsBlank(text)
                                              : matches(form_->closing).result == MarkerMatch::kYes;
  if (closes ||
      (form_->joint && matches(*form_->joint + form_->named).result == MarkerMatch::kYes)) {
    json += is_first_ ? "{}" : "}";
    state_ = State::kDone;
    return 0;
  }
  // The longest frames that match. Several are alike where only the schema tells the types apart.
  MarkerMatch best;
  std::vector<const ArgumentFrames::Frame*> alike;
  for (const ArgumentFrames::Frame& frame : form_->frames.frames) {
    const MarkerMatch match = matches((is_first_ ? "" : form_->frames.separator) +
                                      frame.before_key + kKeyHole + frame.after_key);
    if (match.result != MarkerMatch::kYes || match.length < best.length) continue;
    if (match.length > best.length) alike.clear();
    best = match;
    alike.push_back(&frame);
  }
  if (may_come) return std::nullopt;
  if (alike.empty()) {
    state_ = State::kDone;
    return 0;
  }
  const std::string key(best.capture);
  json += std::exchange(is_first_, false) ? "{\"" : ",\"";
  AppendEscaped(key, json);
  json += "\":";
  const auto declared = signature_->find(signature_->contains(key) ? key : "");
  const Types types = declared != signature_->end() ? declared->second : json_type::kAll;
  const auto is_raw = [](const ArgumentFrames::Frame* frame) { return !frame->text_ends.empty(); };
  const auto raw = std::ranges::find_if(alike, is_raw),
             other = std::ranges::find_if_not(alike, is_raw);
  if (other != alike.end() && (raw == alike.end() || (types & json_type::kString) == 0)) {
    frame_ = *other;
    value_ = ValueReader(form_->notation);
    state_ = State::kValue;
    return best.length;
  }
  frame_ = *raw;
  other_types_ = other != alike.end() ? types & ~json_type::kString : 0;
  if (other_types_ == 0) json += '"';
  state_ = State::kTextStart;
  return best.length;
}

std::optional<size_t> ArgumentParser::ReadText(std::string_view text, std::string& json) {
  const std::string_view closing = frame_->after_value;
  const std::string_view space = closing.substr(0, LeadingSpace(closing));
  for (size_t at = 0; at <= text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    const size_t skipped = rest.starts_with(space) ? space.size() : 0;
    const std::string_view tail = rest.substr(skipped);
    const auto& ends = frame_->text_ends;
    const bool is_end =
        std::ranges::any_of(ends, [&](const std::string& end) { return tail.starts_with(end); });
    if (!is_end && !space.starts_with(rest) &&
        std::ranges::none_of(ends, [&](const std::string& end) { return end.starts_with(tail); }))
      continue;
    if (other_types_ == 0) AppendEscaped(text.substr(0, at), json);
    if (other_types_ != 0) held_ += text.substr(0, at);
    if (!is_end) return at > 0 ? std::optional(at) : std::nullopt;
    EndText(json);
    return at + skipped;
  }
  return std::nullopt;
}

void ArgumentParser::EndText(std::string& json) {
  state_ = State::kAfterValue;
  if (other_types_ != 0) {
    const std::string text = std::exchange(held_, "");
    std::string rewritten;
    ValueReader reader(form_->notation);
    const size_t taken = reader.Read(text, /*last=*/true, rewritten);
    const Result<Json> value = ParseJson(rewritten, "");
    if (IsBlank(text.substr(taken)) && value && (TypeOf(*value) & other_types_) != 0) {
      json += rewritten;
      return;
    }
    json += '"';
    AppendEscaped(text, json);
  }
  json += '"';
}

}  // namespace hearth
