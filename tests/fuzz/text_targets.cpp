// Tokenizers, templates and schemas.
#include <random>

#include "converter/text/compile_text.h"
#include "engine/base/json.h"
#include "engine/model/model.h"
#include "engine/tasks/generate/chat/answer_parser.h"
#include "engine/tasks/generate/chat/answer_rules.h"
#include "engine/tasks/generate/chat/learn_form.h"
#include "engine/tasks/generate/constraint/json_schema.h"
#include "engine/tasks/generate/constraint/matcher.h"
#include "engine/text/jinja/from_json.h"
#include "engine/text/jinja/template.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/targets.h"
#include "tests/support/small_tokenizer.h"

namespace hearth::fuzz {

// The file, and after a NUL the text to encode.
void TokenizerFile(std::string_view data) {
  const size_t cut = std::min(data.find('\0'), data.size());
  const Path folder = WriteInput("tokenizer.json", data.substr(0, cut)).parent_path();
  const auto compiled = CompileText({&folder, 1});
  if (!compiled || !*compiled) return;
  const auto text = TextModel::Open((**compiled).bytes);
  if (!text) return;
  const auto ids = (*text)->EncodeText(data.substr(cut), /*starts_sequence=*/true);
  if (!ids) return;
  for (const TokenId id : *ids) {
    Require(id >= 0 && id < (**compiled).vocabulary_size, "an id is past the vocabulary");
  }
  Require(CheckUtf8((*text)->tokenizer().Decode(*ids), "").has_value(), "the text is not UTF-8");
}

void ChatTemplateFile(std::string_view data) {
  static const auto variables = jinja::ParseJsonObject(R"({
    "messages": [{"role": "system", "content": " é "}, {"role": "user", "content": "a\nb"},
      {"role": "assistant", "content": null, "tool_calls": [{"id": "123456789",
        "function": {"name": "f", "arguments": {"x": [1, 2.5, true]}}}]},
      {"role": "tool", "content": "<b>"}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}],
    "bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true})",
                                                       /*marked=*/true);
  const auto parsed = jinja::Template::Parse(data);
  if (!parsed) return;
  const auto text = parsed->Render(variables.value());
  Require(!text || CheckUtf8(text->text(), "").has_value(), "the text is not UTF-8");
}

// Any walk through the grammar can go on, and ends in JSON.
void Schema(std::string_view data) {
  static const auto model = Model::Load(Path(kModels) / "tiny.hearth").value();
  const auto grammar = SchemaGrammar(data);
  if (!grammar) return;
  const Tokenizer& tokenizer = model->text()->tokenizer();
  Matcher matcher(*grammar, tokenizer);
  std::minstd_rand random(std::hash<std::string_view>()(data));
  std::string text;
  constexpr size_t kLongestWalk = 200;
  while (!matcher.may_end()) {
    const int size = tokenizer.vocabulary_size();
    auto token = static_cast<TokenId>(random() % size);
    for (int tried = 0; !matcher.Allows(token); token = (token + 1) % size) {
      Require(++tried < size, "nothing can follow " + text);
    }
    text += tokenizer.TokenBytes(token);
    if (!matcher.Accept(token) || text.size() > kLongestWalk) return;
  }
  Require(Json::accept(text), "this is no JSON: " + text);
}

void Pattern(std::string_view data) { static_cast<void>(PatternGrammar(std::string(data))); }

// A chat template, a NUL, and an answer, whose parts must not depend on where it is cut.
void Answer(std::string_view data) {
  const size_t end = std::min(data.find('\0'), data.size());
  const std::string_view answer = data.substr(end);
  if (!IsValidUtf8(data)) return;
  WriteInput("tokenizer.json", SmallTokenizerJson());
  const Path folder = WriteInput("chat_template.jinja", data.substr(0, end)).parent_path();
  const auto compiled = CompileText({&folder, 1});
  if (!compiled || !*compiled) return;
  const auto text = TextModel::Open((*compiled)->bytes).value();
  const AnswerForm form = LearnTemplate(*text, "", std::array{2}, true).value().form;
  const auto rules = MakeAnswerRules(
      form, ToolSet::Parse(R"([{"function": {"name": "get"}}])").value(), {.may_call = true});
  if (!rules) return;
  const auto parse = [&](size_t split) {
    AnswerParser parser(
        std::make_shared<AnswerParser::Options>(AnswerParser::Options{form, rules->tools}));
    AnswerParts parts;
    parser.Push(answer.substr(1, split - 1), false, parts);
    parser.Push(answer.substr(split), true, parts);
    return std::tuple(parts.reasoning, parts.text, parts.calls.size());
  };
  if (answer.empty()) return;
  // The detokenizer passes on whole characters.
  size_t cut = answer.size() / 2 + 1;
  while (cut < answer.size() && (answer[cut] & 0xc0) == 0x80) ++cut;
  Require(parse(answer.size()) == parse(cut), "the cut matters");
}

}  // namespace hearth::fuzz
