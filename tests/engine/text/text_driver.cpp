// Lets the Python tests and tools/bench/tokenizer.py compare Hearth's text handling with Hugging
// Face's.
//
//   text_driver FOLDER
//
// Compiles the tokenizer files in FOLDER. Then reads one JSON request a line, and answers each with
// a line that has its result or an "error". The first line that it prints describes the
// compilation.
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "converter/text/compile_text.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/from_json.h"
#include "engine/text/jinja/template.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

using Json = nlohmann::json;

Json Describe(const MarkedText& text) {
  std::string marked;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.AnyMarked(i, i + 1)) marked += text.text()[i];
  }
  return {{"text", text.text()}, {"marked", marked}};
}

Result<Json> Render(const Json& request) {
  HEARTH_ASSIGN(const auto parsed, jinja::Template::Parse(request.value("render", "")));
  HEARTH_ASSIGN(const auto variables,
                jinja::ParseJsonObject(request.value("variables", ""), /*marked=*/true));
  HEARTH_ASSIGN(const MarkedText text, parsed.Render(variables));
  return Describe(text);
}

Result<Json> Chat(const TextModel& model, const Json& request) {
  std::vector<ChatMessage> messages;
  for (const Json& message : request.at("chat")) {
    messages.push_back({message.at(0), message.at(1), message.at(2)});
  }
  const ChatOptions options{request.at("add_generation_prompt"), request.at("variables")};
  HEARTH_ASSIGN(const MarkedText text, model.RenderChat(messages, options));
  Json answer = Describe(text);
  HEARTH_ASSIGN(answer["ids"], model.EncodeChat(messages, options));
  return answer;
}

Json BuiltinNames() {
  Json names;
  for (const auto table : {jinja::ScalarFilters(), jinja::SequenceFilters(), jinja::StringMethods(),
                           jinja::DictMethods(), jinja::Functions()}) {
    for (const jinja::Builtin& builtin : table) names.push_back(builtin.name);
  }
  return names;
}

// The processor time that encoding takes, without the JSON around it.
Result<Json> Time(const TextModel& model, const std::vector<std::string>& texts) {
  size_t tokens = 0;
  const std::clock_t start = std::clock();
  for (const std::string& text : texts) {
    HEARTH_ASSIGN(const auto ids, model.EncodeText(text, /*starts_sequence=*/false));
    tokens += ids.size();
  }
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return Json{{"seconds", seconds}, {"tokens", tokens}};
}

Result<Json> Answer(const TextModel& model, const Json& request) {
  if (request.contains("render")) return Render(request);
  if (request.contains("chat")) return Chat(model, request);
  if (request.contains("builtins")) return BuiltinNames();
  if (request.contains("time")) return Time(model, request.at("time"));
  if (request.contains("pair")) {
    HEARTH_ASSIGN(const auto first,
                  model.EncodeText(request.at("pair").at(0).get<std::string>(), false));
    HEARTH_ASSIGN(const auto second,
                  model.EncodeText(request.at("pair").at(1).get<std::string>(), false));
    const TokenPair pair = model.tokenizer().JoinPair(first, second);
    return Json{{"ids", pair.ids}, {"type_ids", pair.type_ids}};
  }
  if (request.contains("decode")) {
    return Json{
        {"text", model.tokenizer().Decode(request.value("decode", std::vector<TokenId>()))}};
  }
  HEARTH_ASSIGN(const auto ids,
                model.EncodeText(request.value("encode", ""), request.at("starts_sequence")));
  return Json{{"ids", ids}};
}

Status Serve(const Path& folder) {
  HEARTH_ASSIGN(const std::optional<CompiledText> compiled, CompileText({&folder, 1}));
  if (!compiled) return Fail(ErrorCode::kNotFound, "there is no tokenizer.json");
  HEARTH_ASSIGN(const auto model, TextModel::Open(compiled->bytes));
  std::cout << Json{{"vocabulary_size", compiled->vocabulary_size},
                    {"end_tokens", compiled->end_tokens},
                    {"warnings", compiled->warnings}}
            << '\n';
  for (std::string line; std::getline(std::cin, line);) {
    const Result<Json> answer = Answer(*model, Json::parse(line));
    std::cout << (answer ? *answer : Json{{"error", answer.error().message}}) << '\n';
  }
  return {};
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  std::ios::sync_with_stdio(false);
  const hearth::Status status = hearth::Serve(argv[1]);
  if (!status) std::cerr << status.error().message << '\n';
  return status ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "uncaught: " << error.what() << '\n';
  return 3;
}
