#include "daemon/requests/shape_answer.h"

#include "engine/tasks/generate/constraint/json_schema.h"
#include "engine/text/token_codes.h"

namespace hearth {
namespace {

using Start = AnswerParser::Start;

// Enough for any template's opening of an answer, even a byte at a time.
constexpr size_t kPromptEndTokens = 128;

Result<std::shared_ptr<const Grammar>> GrammarOf(const ipc::Generate& request) {
  if (request.has_json_schema()) return SchemaGrammar(request.json_schema());
  if (request.has_pattern()) return PatternGrammar(request.pattern());
  return ChoiceGrammar({request.choices().begin(), request.choices().end()});
}

Status HoldWholeAnswer(const ipc::Generate& request, GenerationRequest& generation) {
  HEARTH_ASSIGN(const auto grammar, GrammarOf(request));
  generation.guided.guide = GuideOptions{{grammar, grammar->root()}};
  return {};
}

}  // namespace

Status ShapeAnswer(const ipc::Generate& request, Prompt& prompt, GenerationRequest& generation) {
  const int forms = (request.has_json_schema() ? 1 : 0) + (request.has_pattern() ? 1 : 0) +
                    (request.choices().empty() ? 0 : 1);
  HEARTH_REQUIRE(forms <= 1, "a request has a schema, a pattern or choices, not several of those");
  HEARTH_REQUIRE(request.reasoning_budget() >= 0, "reasoning_budget is {}, but must be at least 0",
                 request.reasoning_budget());
  if (!prompt.chat) {
    HEARTH_REQUIRE(!request.has_reasoning_budget(), "reasoning_budget is for a chat");
    return forms == 0 ? Status() : HoldWholeAnswer(request, generation);
  }
  const ipc::Chat& chat = request.chat();
  const Tokenizer& tokenizer = prompt.chat->text->tokenizer();
  const AnswerForm& form = prompt.chat->traits.form;
  const bool must_call = chat.tool_choice() == ipc::Chat::REQUIRED;
  HEARTH_REQUIRE(!chat.continue_last() || (forms == 0 && !must_call),
                 "a message that is continued cannot be constrained");
  const auto end = std::span(prompt.tokens).last(std::min(kPromptEndTokens, prompt.tokens.size()));
  const Start start =
      chat.continue_last() ? Start::kInText : StartAfter(form, WithTokenCodes(tokenizer, end));

  // A choice or a pattern is the whole answer, to the byte, so the prompt opens the text for it.
  if (forms > 0 && !request.has_json_schema() && !must_call) {
    const std::string opening = start == Start::kInReasoning
                                    ? form.reasoning_closing + form.text_after_reasoning
                                : IsBlank(form.text_opening) ? ""
                                                             : form.text_opening;
    HEARTH_ASSIGN(const auto tokens, EncodeWithTokenCodes(tokenizer, opening));
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    return HoldWholeAnswer(request, generation);
  }

  AnswerDemands demands{chat.tool_choice() != ipc::Chat::NONE, must_call, chat.required_tool()};
  if (request.has_json_schema()) demands.schema_json = request.json_schema();
  GuideOptions guide;
  HEARTH_ASSIGN(guide.rules, MakeAnswerRules(form, prompt.chat->tools, demands));
  generation.parser.emplace(std::make_shared<AnswerParser::Options>(
      AnswerParser::Options{form, std::exchange(guide.rules.tools, {}), start,
                            !request.has_json_schema(), request.stream_tool_calls()}));
  if (!guide.rules.grammar && !request.has_reasoning_budget()) return {};
  guide.parser = generation.parser;
  if (request.has_reasoning_budget()) guide.reasoning_budget = request.reasoning_budget();
  HEARTH_ASSIGN(guide.reasoning_closing, EncodeWithTokenCodes(tokenizer, form.reasoning_closing));
  generation.guided.guide = std::move(guide);
  return {};
}

}  // namespace hearth
