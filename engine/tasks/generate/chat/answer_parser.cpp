#include "engine/tasks/generate/chat/answer_parser.h"

#include <algorithm>
#include <utility>

#include "engine/text/token_codes.h"

namespace hearth {
namespace {

// Past this, what looked like a channel's header is text.
constexpr size_t kMaxHeaderBytes = 64;

struct Found {
  size_t at;  // Where the marker starts or may start, with the white space before it.
  MarkerMatch match;
};

Found FindMarker(std::string_view marker, std::string_view text, bool last) {
  for (size_t at = 0; at < text.size(); at += std::max<size_t>(1, LeadingSpace(text.substr(at)))) {
    const MarkerMatch match = MatchMarker(marker, text.substr(at), last);
    if (match.result != MarkerMatch::kNo) return {at, match};
  }
  return {text.size()};
}

// The special token with which a channel's header ends, if answers come in channels.
std::string_view HeaderEnd(const AnswerForm& form) {
  const auto units = UnitsOf(Trimmed(form.text_after_reasoning));
  return units.size() > 1 && StartsTokenCode(units.back()[0]) ? units.back() : "";
}

}  // namespace

AnswerParser::Start StartAfter(const AnswerForm& form, std::string_view prompt_end) {
  const bool is_open =
      IsBlank(form.reasoning_opening)
          ? form.reasons_unless_closed && !EndsWithMarker(prompt_end, form.reasoning_closing) &&
                !EndsWithMarker(prompt_end, form.reasoning_closing + form.text_after_reasoning)
          : EndsWithMarker(prompt_end, form.reasoning_opening);
  return is_open ? AnswerParser::Start::kInReasoning : AnswerParser::Start::kFresh;
}

AnswerParser::AnswerParser(std::shared_ptr<const Options> options)
    : options_(std::move(options)),
      form_(&options_->form),
      calls_(form_->calls && !options_->tools.empty() ? &*form_->calls : nullptr),
      state_(options_->start == Start::kFresh         ? State::kBetween
             : options_->start == Start::kInReasoning ? State::kReasoning
                                                      : State::kText),
      at_start_(state_ == State::kBetween),
      skips_space_(state_ == State::kReasoning) {}

bool AnswerParser::Knows(std::string_view code) const {
  std::string all = form_->reasoning_opening + form_->reasoning_closing +
                    form_->text_after_reasoning + form_->text_opening + form_->text_closing;
  if (calls_ != nullptr) {
    all += form_->call_opening + form_->call_after_reasoning + calls_->trigger + calls_->lead +
           calls_->named + calls_->joint.value_or("") + calls_->closing + calls_->notation.quote +
           calls_->frames.separator;
    for (const ArgumentFrames::Frame& frame : calls_->frames.frames)
      all += frame.before_key + frame.after_key + frame.after_value;
  }
  return !code.empty() && all.find(code) != std::string::npos;
}

void AnswerParser::Push(std::string_view text, bool last, AnswerParts& parts) {
  if (turn_) turn_->text += text;
  held_ += text;
  while (Advance(last, parts)) {
  }
}

void AnswerParser::Take(size_t bytes) {
  if (state_ == State::kName || state_ == State::kArguments) written_.append(held_, 0, bytes);
  held_.erase(0, bytes);
}

bool AnswerParser::Advance(bool last, AnswerParts& parts) {
  if (skips_space_) Take(LeadingSpace(held_));
  const bool in_call = state_ == State::kName || state_ == State::kArguments;
  if (held_.empty() && !(in_call && last)) return false;
  skips_space_ = false;
  switch (state_) {
    case State::kBetween: return ReadOpening(last);
    case State::kHeader: return ReadHeader(last);
    case State::kReasoning: return ReadReasoning(last, parts);
    case State::kText: return ReadText(last, parts);
    case State::kName: return ReadName(last, parts);
    case State::kArguments: return ReadArguments(last, parts);
    case State::kAfterCall: return ReadAfterCall(last);
  }
  return false;
}

MarkerMatch AnswerParser::MatchTrigger(const std::string& opening, bool last) const {
  const std::string marker = opening + calls_->trigger;
  if (calls_->is_ambiguous) {
    const MarkerMatch named = MatchMarker(marker + calls_->lead + kNameHole, held_, last);
    if (named.result != MarkerMatch::kYes) return named;
    if (!options_->tools.contains(named.capture)) return {};
  }
  return MatchMarker(marker, held_, last);
}

void AnswerParser::OpenCall(size_t trigger_bytes) {
  state_ = State::kName;
  lead_ = calls_->lead;
  written_.clear();
  Take(trigger_bytes);
  turn_ = {true, held_};
}

// The longest of the openings that match decides what follows.
bool AnswerParser::ReadOpening(bool last) {
  std::vector<std::pair<MarkerMatch, State>> matches;
  const auto consider = [&](const std::string& marker, State next) {
    if (!IsBlank(marker)) matches.emplace_back(MatchMarker(marker, held_, last), next);
  };
  if (at_start_ || !HeaderEnd(*form_).empty())
    consider(form_->reasoning_opening, State::kReasoning);
  if (at_start_ && form_->reasons) consider(form_->reasoning_closing, State::kBetween);
  consider(form_->text_opening, State::kText);
  if (!at_start_) consider(form_->text_after_reasoning, State::kText);
  if (calls_ != nullptr) {
    for (const std::string& opening :
         {std::string(), form_->call_opening, form_->call_after_reasoning})
      matches.emplace_back(MatchTrigger(opening, last), State::kName);
  }
  std::pair<MarkerMatch, State> best{{}, HeaderEnd(*form_).empty() ? State::kText : State::kHeader};
  for (const auto& each : matches) {
    if (each.first.result == MarkerMatch::kMaybe) return false;
    if (each.first.result == MarkerMatch::kYes &&
        (best.first.result == MarkerMatch::kNo || each.first.length > best.first.length))
      best = each;
  }
  const auto [match, next] = best;
  if (next == State::kName) {
    OpenCall(match.length);
  } else {
    Take(match.length);
    state_ = next;
    skips_space_ = match.result == MarkerMatch::kYes;
  }
  at_start_ = false;
  return true;
}

// A model may word a header otherwise than its template does.
bool AnswerParser::ReadHeader(bool last) {
  const std::string_view header = std::string_view(held_).substr(0, kMaxHeaderBytes);
  const bool is_whole = last || held_.size() >= kMaxHeaderBytes;
  const Found end = FindMarker(HeaderEnd(*form_), header, is_whole);
  if (calls_ != nullptr && !calls_->is_ambiguous) {
    const Found call = FindMarker(calls_->trigger, header, is_whole);
    if (call.match.result == MarkerMatch::kYes && call.at < end.at) {
      OpenCall(call.at + call.match.length);
      return true;
    }
  }
  if (end.match.result != MarkerMatch::kYes && !is_whole) return false;
  state_ = State::kText;
  if (end.match.result != MarkerMatch::kYes) return true;
  const size_t length = end.at + end.match.length;
  if (EndsWithMarker(header.substr(0, length), form_->reasoning_opening))
    state_ = State::kReasoning;
  Take(length);
  return true;
}

bool AnswerParser::ReadReasoning(bool last, AnswerParts& parts) {
  const auto [at, match] = FindMarker(form_->reasoning_closing, held_, last);
  // Some models go from their reasoning straight to a call. In channels, a header comes between.
  if (calls_ != nullptr && !calls_->is_ambiguous && HeaderEnd(*form_).empty()) {
    const Found call = FindMarker(calls_->trigger + calls_->lead + kNameHole, held_, last);
    if (call.at < at) {
      const bool is_known = options_->tools.contains(call.match.capture);
      const bool is_whole = call.match.result == MarkerMatch::kYes;
      const size_t thought = call.at + (is_whole && !is_known ? call.match.length : 0);
      parts.reasoning += WithoutTokenCodes(std::string_view(held_).substr(0, thought));
      Take(thought);
      if (is_whole && is_known) OpenCall(MatchMarker(calls_->trigger, held_, last).length);
      return is_whole;
    }
  }
  parts.reasoning += WithoutTokenCodes(std::string_view(held_).substr(0, at));
  Take(at + match.length);
  if (match.result != MarkerMatch::kYes) return false;
  state_ = State::kBetween;
  skips_space_ = true;
  turn_ = {false, held_};
  return true;
}

bool AnswerParser::ReadText(bool last, AnswerParts& parts) {
  Found first{held_.size()};
  bool is_call = false;
  if (!IsBlank(form_->text_closing)) {
    // The closing starts with a special token, so white space before it is the text's own.
    first = FindMarker(form_->text_closing, held_, last);
    const size_t space = LeadingSpace(std::string_view(held_).substr(first.at));
    first.at += space;
    first.match.length -= first.match.result == MarkerMatch::kYes ? space : 0;
  }
  if (calls_ != nullptr && !calls_->is_ambiguous && options_->calls_within_text) {
    const Found call = FindMarker(calls_->trigger, held_, last);
    is_call = call.at < first.at;
    if (is_call) first = call;
  }
  parts.text += WithoutTokenCodes(std::string_view(held_).substr(0, first.at));
  Take(first.at);
  if (first.match.result != MarkerMatch::kYes) return false;
  if (is_call) {
    OpenCall(first.match.length);
  } else {
    Take(first.match.length);
    state_ = State::kBetween;
    skips_space_ = true;
  }
  return true;
}

void AnswerParser::GiveUpCall(AnswerParts& parts) {
  if (state_ == State::kName || !options_->streams_calls) parts.text += WithoutTokenCodes(written_);
  state_ = State::kText;
}

bool AnswerParser::ReadName(bool last, AnswerParts& parts) {
  const MarkerMatch match = MatchMarker(lead_ + calls_->named, held_, last);
  if (match.result == MarkerMatch::kMaybe) return false;
  const auto tool = options_->tools.find(match.capture);
  if (tool == options_->tools.end()) {
    GiveUpCall(parts);
    return true;
  }
  name_ = tool->first;
  json_.clear();
  arguments_.emplace(*calls_, tool->second);
  parts.calls.push_back({.name = name_, .is_first = true});
  Take(match.length);
  state_ = State::kArguments;
  return true;
}

bool AnswerParser::ReadArguments(bool last, AnswerParts& parts) {
  const size_t before = json_.size();
  Take(arguments_->Read(held_, last, json_));
  const bool is_whole = arguments_->done() && ParseJson(json_, "").value_or(Json()).is_object();
  if (json_.size() > before || is_whole) {
    if (parts.calls.empty()) parts.calls.push_back({name_});
    parts.calls.back().arguments.append(json_, before);
    parts.calls.back().is_last = is_whole;
  }
  if (is_whole) {
    state_ = State::kAfterCall;
    return true;
  }
  if (!arguments_->done() && !last) return false;
  if (last) Take(held_.size());
  GiveUpCall(parts);
  return true;
}

bool AnswerParser::ReadAfterCall(bool last) {
  const MarkerMatch next =
      calls_->joint ? MatchMarker(*calls_->joint + calls_->named, held_, last) : MarkerMatch();
  const MarkerMatch end = MatchMarker(calls_->closing, held_, last);
  if (next.result == MarkerMatch::kYes) {
    state_ = State::kName;
    lead_ = *calls_->joint;
    written_.clear();
    return true;
  }
  if (next.result == MarkerMatch::kMaybe || end.result == MarkerMatch::kMaybe) return false;
  // An answer may be cut off within the closing.
  const bool is_cut = last && end.result == MarkerMatch::kNo &&
                      MatchMarker(calls_->closing, held_, false).result == MarkerMatch::kMaybe;
  Take(is_cut ? held_.size() : end.length);
  state_ = State::kBetween;
  skips_space_ = true;
  return true;
}

}  // namespace hearth
