#include "engine/tasks/generate/chat/learn_form.h"

#include <algorithm>

#include "engine/tasks/generate/chat/answer_parser.h"
#include "engine/tasks/generate/chat/learn_calls.h"
#include "engine/text/token_codes.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

using probe::kReasoning;
using probe::kText;

// Removes the marker from the start of `text`, if it is there.
bool Strip(std::string& text, std::string_view marker) {
  const MarkerMatch match = MatchMarker(marker, text, /*last=*/true);
  if (match.result == MarkerMatch::kYes) text.erase(0, match.length);
  return match.result == MarkerMatch::kYes;
}

// The length of `marker` up to the end of its first tag, if it starts with one.
size_t FirstTagEnd(std::string_view marker) {
  const size_t space = LeadingSpace(marker);
  const auto units = UnitsOf(marker.substr(space));
  return !units.empty() && IsTag(units[0]) ? space + units[0].size() : 0;
}

class FormLearner {
 public:
  explicit FormLearner(TemplateProbe& probe) : probe_(probe) {}

  TemplateTraits Learn(bool with_tools) {
    TemplateTraits traits;
    traits.lists_tools = with_tools && probe_.AddTools();
    has_calls_ = traits.lists_tools && probe_.FindCalls();
    RenderAnswers();
    LearnReasoning();
    LearnText();
    if (has_calls_) form_.calls = LearnCalls(probe_, After(said_, kText));
    if (form_.calls) LearnTrigger(*form_.calls);
    traits.writes_calls = form_.calls && ReadsItsOwnCalls();
    traits.wants_text_arguments = probe_.wants_text_arguments();
    if (with_tools && !traits.writes_calls) {
      UseOwnCalls();
      traits.explains_own_calls = traits.lists_tools && probe_.PromptMentions(kOwnTrigger);
    }
    traits.form = std::move(form_);
    return traits;
  }

 private:
  static Json Arguments() { return {{probe::kKeys[0], probe::kValue}}; }

  // Leaves in each what the model itself would write: all after the header that they share.
  void RenderAnswers() {
    const Json reasoning = {{"reasoning_content", kReasoning}, {"reasoning", kReasoning}};
    Json both = reasoning;
    both["content"] = kText;
    said_ = probe_.Answer({{"content", kText}});
    reasoned_ = probe_.Answer(both);
    if (!Has(reasoned_, kReasoning)) {
      const Json blocks = Json::array(
          {{{"type", "thinking"}, {"thinking", kReasoning}}, {{"type", "text"}, {"text", kText}}});
      reasoned_ = probe_.Answer({{"content", blocks}});
      // A template that expects a string may have printed the list.
      if (Has(reasoned_, "type")) reasoned_.clear();
    }
    if (!Has(After(reasoned_, kReasoning), kText)) reasoned_.clear();
    // Some templates keep reasoning only before calls.
    if (has_calls_ || reasoned_.empty()) {
      called_ = probe_.Calls({Arguments()});
      reasoned_call_ = probe_.Calls({Arguments()}, reasoning);
      if (!Has(called_, probe::kNames[0])) called_.clear();
      if (!Has(After(reasoned_call_, kReasoning), probe::kNames[0])) reasoned_call_.clear();
    }
    const std::string past = probe_.Answer({{"content", kText}}, /*is_past=*/true);
    std::string_view header = Before(said_, kText);
    for (const std::string& other : {past, reasoned_, called_, reasoned_call_}) {
      // A made-up word may follow the header's last word directly.
      const std::string_view start = std::string_view(other).substr(0, other.find(probe::kPrefix));
      if (!other.empty()) header = header.substr(0, CommonPrefix(header, start));
    }
    const std::string prompt = probe_.Prompt();
    const size_t length = header.starts_with(WithoutLastSpace(prompt))
                              ? std::min(prompt.size(), header.size())
                              : header.size();
    prompt_goes_on_ = prompt.size() > length && !IsBlank(prompt.substr(length));
    for (std::string* answer : {&said_, &reasoned_, &called_, &reasoned_call_})
      answer->erase(0, length);
  }

  void LearnReasoning() {
    const std::string& answer = reasoned_.empty() ? reasoned_call_ : reasoned_;
    const std::string_view after =
        Before(After(answer, kReasoning), reasoned_.empty() ? probe::kNames[0] : kText);
    const size_t tag = FirstTagEnd(after);
    const size_t closing = tag > 0 || reasoned_.empty() ? tag : WithoutLastSpace(after).size();
    if (closing == 0 || probe_.FindEnd(after.substr(0, closing)) != std::string_view::npos) {
      for (std::string* marker : {&form_.reasoning_opening, &form_.reasoning_closing})
        *marker = probe_.Written(*marker);
      const auto tokens = EncodeWithTokenCodes(probe_.tokenizer(), form_.reasoning_opening);
      form_.reasons = tokens && tokens->size() == 1;
      // A tokenizer that cannot spell them leaves nothing to look for.
      if (IsBlank(form_.reasoning_closing)) form_.reasoning_opening.clear();
      reasoned_call_.clear();
      return;
    }
    form_.reasons = true;
    form_.reasoning_opening = Before(answer, kReasoning);
    form_.reasoning_closing = after.substr(0, closing);
    form_.text_after_reasoning = reasoned_.empty() ? Before(said_, kText) : after.substr(closing);
    form_.reasons_unless_closed =
        prompt_goes_on_ || Has(Before(said_, kText), Trimmed(form_.reasoning_closing));
  }

  // Many templates write an empty block of reasoning into an answer that had none.
  std::string WithoutEmptyReasoning(std::string_view marker) const {
    std::string rest(marker);
    if (!Strip(rest, form_.reasoning_opening + " " + form_.reasoning_closing))
      Strip(rest, form_.reasoning_closing);
    return rest;
  }

  void LearnText() {
    form_.text_opening = WithoutEmptyReasoning(Before(said_, kText));
    std::string_view closing = After(said_, kText);
    closing = Trimmed(closing.substr(0, probe_.FindEnd(closing)));
    if (closing.empty() || !StartsTokenCode(closing[0])) return;
    // Only what a call's opening repeats, since the rest ends the whole answer.
    const std::string lead = WithoutEmptyReasoning(Before(called_, probe::kNames[0]));
    const size_t shared = CommonPrefix(closing, After(lead, Trimmed(form_.text_opening)));
    form_.text_closing = closing.substr(0, shared > 0 ? shared : closing.size());
  }

  void LearnTrigger(CallForm& calls) {
    const std::string opening = WithoutEmptyReasoning(Before(called_, probe::kNames[0]));
    std::string lead = opening;
    // An empty text may come first.
    if (Strip(lead, form_.text_opening)) Strip(lead, form_.text_closing);
    form_.call_opening = opening.substr(0, opening.size() - lead.size() + LeadingSpace(lead));
    lead = WithHoles(lead.substr(LeadingSpace(lead)));
    std::string after = WithHoles(Before(After(reasoned_call_, kReasoning), probe::kNames[0]));
    Strip(after, form_.reasoning_closing);
    form_.call_after_reasoning = after.ends_with(lead) ? after.substr(0, after.size() - lead.size())
                                                       : form_.text_after_reasoning;

    const auto starts_other_marker = [&](std::string_view start) {
      return std::ranges::any_of(std::array{form_.reasoning_opening, form_.text_opening,
                                            form_.text_after_reasoning, form_.text_closing},
                                 [&](const std::string& marker) { return Has(marker, start); });
    };
    size_t length = 0;
    for (const std::string_view unit : UnitsOf(lead)) {
      if (unit[0] == kIdHole) break;
      length += unit.size();
      if (IsTag(unit) && !starts_other_marker(lead.substr(0, length))) break;
    }
    calls.trigger = WithoutLastSpace(std::string_view(lead).substr(0, length));
    calls.lead = lead.substr(calls.trigger.size());
    const auto units = UnitsOf(calls.trigger);
    const bool is_json = !units.empty() && (units[0] == "{" || units[0] == "[");
    const bool has_words =
        std::ranges::any_of(units, [](std::string_view unit) { return unit.size() > 3; });
    calls.is_ambiguous = is_json || !has_words || starts_other_marker(calls.trigger);
    // Calls that each stand alone need no joint, and text may come between them.
    const std::string apart = calls.closing + lead;
    if (calls.joint && EndsWithMarker(*calls.joint, apart) && EndsWithMarker(apart, *calls.joint))
      calls.joint.reset();
  }

  // The form is used only if it parses what the template writes.
  bool ReadsItsOwnCalls() const {
    using json_type::kObject, json_type::kString;
    const auto [one, other] = probe::kKeys;
    const Json arguments = {{one, "a b"}, {other, {{"c", Json::array({1.5, "d", true})}}}};
    const std::string answer = probe_.Calls({arguments});
    AnswerParser parser(std::make_shared<AnswerParser::Options>(
        AnswerParser::Options{form_,
                              {{std::string(probe::kNames[0]),
                                {{std::string(one), kString}, {std::string(other), kObject}}}}}));
    AnswerParts parts;
    std::string call(Before(called_, probe::kNames[0]));
    call = WithoutEmptyReasoning(call)
               .append(probe::kNames[0])
               .append(After(answer, probe::kNames[0]));
    parser.Push(call, /*last=*/true, parts);
    return !parts.calls.empty() && parts.calls[0].is_last &&
           CanonicalText(ParseJson(parts.calls[0].arguments, "").value_or(Json())) ==
               CanonicalText(arguments);
  }

  void UseOwnCalls() {
    form_.calls = CallForm{.trigger = probe_.Written(kOwnTrigger),
                           .lead = std::string(kOwnLead),
                           .named = fmt::format("{}{}", kNameHole, kOwnMiddle),
                           .closing = probe_.Written(kOwnClosing)};
    form_.calls->is_ambiguous = IsBlank(form_.calls->trigger);
    form_.call_opening = form_.text_opening;
    form_.call_after_reasoning = form_.text_after_reasoning;
  }

  TemplateProbe& probe_;
  AnswerForm form_;
  bool has_calls_ = false;
  bool prompt_goes_on_ = false;  // Past the header that answers share.
  // Answers with text, with reasoning and text, with a call, and with reasoning and a call. Each is
  // empty if the template does not write all of that.
  std::string said_, reasoned_, called_, reasoned_call_;
};

}  // namespace

Result<TemplateTraits> LearnTemplate(const TextModel& text, const std::string& variables_json,
                                     std::span<const TokenId> end_tokens, bool with_tools) {
  HEARTH_ASSIGN(Json variables, ParseJson(variables_json.empty() ? "{}" : variables_json,
                                          "the template variables"));
  HEARTH_REQUIRE(variables.is_object(), "the template variables are not a JSON object");
  TemplateProbe probe(text, std::move(variables), end_tokens);
  return FormLearner(probe).Learn(with_tools);
}

}  // namespace hearth
