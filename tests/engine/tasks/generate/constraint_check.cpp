// Lets the Python tests reach the grammars and the answer parser without a model. Each line of
// standard input is a JSON request, and gets a line of JSON in reply.
#include <iostream>
#include <random>

#include "converter/text/compile_text.h"
#include "engine/tasks/generate/chat/answer_guide.h"
#include "engine/tasks/generate/chat/learn_form.h"
#include "engine/tasks/generate/constraint/json_schema.h"
#include "engine/tasks/generate/text_stream.h"
#include "engine/text/token_codes.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// Writes a text of the grammar at random, leaning toward what closes it. Unset if it grows too
// long.
Result<std::optional<std::string>> Walk(Matcher matcher, const Tokenizer& tokenizer,
                                        std::mt19937& random) {
  std::string text;
  while (!matcher.must_end() && !(matcher.may_end() && random() % 3 == 0)) {
    if (text.size() > 400) return std::nullopt;
    std::vector<double> weights;
    for (const bool allowed : matcher.AllowedTokens()) {
      const std::string_view bytes = tokenizer.TokenBytes(static_cast<TokenId>(weights.size()));
      const bool closes = bytes == "\"" || bytes == "]" || bytes == "}" || bytes == ",";
      weights.push_back(!allowed ? 0 : closes ? 12 : 1);
    }
    HEARTH_REQUIRE(std::ranges::max(weights) > 0, "nothing can follow {}", text);
    const TokenId token = std::discrete_distribution<>(weights.begin(), weights.end())(random);
    text += tokenizer.TokenBytes(token);
    HEARTH_TRY(matcher.Accept(token));
  }
  return text;
}

// For a `schema` or a `pattern`: which of `texts` it accepts, and the texts of `walks` walks.
Result<Json> CheckGrammar(const Json& request, const Tokenizer& tokenizer) {
  HEARTH_ASSIGN(const auto grammar, request.contains("pattern")
                                        ? PatternGrammar(request["pattern"])
                                        : SchemaGrammar(Dump(request["schema"])));
  Json reply = {{"accepted", Json::array()}, {"written", Json::array()}};
  for (const Json& text : Field(request, "texts")) {
    Matcher matcher(grammar, tokenizer);
    reply["accepted"].push_back(matcher.Restart(grammar->root(), text.get<std::string>()) &&
                                matcher.may_end());
  }
  std::mt19937 random(std::hash<std::string>()(Dump(request)));
  for (int walk = 0; walk < request.value("walks", 0); ++walk) {
    HEARTH_ASSIGN(const auto text, Walk(Matcher(grammar, tokenizer), tokenizer, random));
    if (text) reply["written"].push_back(*text);
  }
  return reply;
}

Json AsJson(const AnswerParts& parts) {
  Json calls = Json::array();
  for (const AnswerParts::CallPart& call : parts.calls)
    calls.push_back({call.name, call.is_last ? Json::parse(call.arguments) : Json()});
  return {{"reasoning", parts.reasoning}, {"text", parts.text}, {"calls", calls}};
}

// The parts of the `answer` to a `prompt` with `tools`, which must be the same at every split, and
// whether the grammar allows that answer.
Result<Json> CheckAnswer(const Json& request, const TextModel& text) {
  const Tokenizer& tokenizer = text.tokenizer();
  const auto encode = [&](const char* key) {
    return tokenizer.Encode(MarkedText(request[key].get<std::string>()));
  };
  HEARTH_ASSIGN(const auto ends, encode("ends"));
  HEARTH_ASSIGN(const auto prompt, encode("prompt"));
  HEARTH_ASSIGN(const auto answer, encode("answer"));
  HEARTH_ASSIGN(const TemplateTraits traits,
                LearnTemplate(text, Dump(request["variables"]), ends, true));
  HEARTH_ASSIGN(const ToolSet tools, ToolSet::Parse(Dump(request["tools"])));
  HEARTH_ASSIGN(const AnswerRules rules, MakeAnswerRules(traits.form, tools, {.may_call = true}));
  const AnswerParser fresh(std::make_shared<AnswerParser::Options>(AnswerParser::Options{
      traits.form, rules.tools, StartAfter(traits.form, WithTokenCodes(tokenizer, prompt))}));

  AnswerGuide guide({rules, fresh}, tokenizer);
  TextStream stream(tokenizer, /*continues_text=*/true, {}, fresh);
  AnswerParts streamed;
  std::string written, refused;
  for (const TokenId token : answer) {
    const std::string piece = WithTokenCodes(tokenizer, {&token, 1});
    if (!HasTokenCode(piece) || fresh.Knows(piece)) written += piece;
    if (refused.empty() && !guide.Accept(token).value_or(false)) refused = written;
    stream.Push(token, streamed);
  }
  stream.Finish(streamed);
  Json reply = AsJson(streamed);
  for (size_t split = 0; split <= written.size(); ++split) {
    if (split < written.size() && (written[split] & 0xC0) == 0x80) continue;
    AnswerParser parser = fresh;
    AnswerParts parts;
    parser.Push(written.substr(0, split), false, parts);
    parser.Push(written.substr(split), true, parts);
    HEARTH_REQUIRE(AsJson(parts) == reply, "a split at {} gives {}", split, Dump(AsJson(parts)));
  }
  reply["refused"] = refused.empty() && !guide.may_end() ? "the end" : refused;
  reply["writes_calls"] = traits.writes_calls;
  return reply;
}

Result<Json> Check(const std::string& line) {
  HEARTH_ASSIGN(const Json request, ParseJson(line, "the request"));
  const Path folder = request["folder"].get<std::string>();
  HEARTH_ASSIGN(const auto compiled, CompileText({&folder, 1}));
  HEARTH_REQUIRE(compiled, "there is no tokenizer");
  HEARTH_ASSIGN(const auto text, TextModel::Open(compiled->bytes));
  return request.contains("answer") ? CheckAnswer(request, *text)
                                    : CheckGrammar(request, text->tokenizer());
}

}  // namespace
}  // namespace hearth

// NOLINTNEXTLINE(bugprone-exception-escape): a test that sends a malformed request should fail.
int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const hearth::Result<hearth::Json> reply = hearth::Check(line);
    std::cout << hearth::Dump(reply ? *reply : hearth::Json{{"error", reply.error().message}})
              << '\n'
              << std::flush;
  }
}
