// Renders made-up answers with a model's chat template, to see how it writes their parts.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/text/text_model.h"

namespace hearth {

// What the made-up answers hold. No template has these words, nor changes them. The keys are in
// alphabetical order, since some templates sort them.
namespace probe {
inline constexpr std::string_view kPrefix = "zq";
inline constexpr std::string_view kQuestion = "zqquestion", kText = "zqtext",
                                  kReasoning = "zqreason", kDescription = "zqdescription";
inline constexpr std::string_view kNames[] = {"zqfirst", "zqsecond"};
inline constexpr std::string_view kIds[] = {"zqidone01", "zqidtwo02"};  // Mistral wants nine.
inline constexpr std::string_view kKeys[] = {"zqkeya", "zqkeyb"};
inline constexpr std::string_view kValue = "zqvalue";
}  // namespace probe

class TemplateProbe {
 public:
  // `text` must outlive this. `variables` are the request's, for the template.
  TemplateProbe(const TextModel& text, Json variables, std::span<const TokenId> end_tokens);

  const Tokenizer& tokenizer() const { return text_.tokenizer(); }

  // Returns whether the template shows the model tools. If so, later probes have some.
  bool AddTools();
  // Returns whether the template writes calls. It may want their arguments as text.
  bool FindCalls();
  bool wants_text_arguments() const { return wants_text_arguments_; }
  bool PromptMentions(std::string_view text) const;

  // Each returns what follows the question, with special tokens as codes, or nothing on a failure.
  std::string Prompt() const;
  // `fields` are the assistant's message. With `is_past`, another question follows it.
  std::string Answer(const Json& fields, bool is_past = false) const;
  // An answer with a call for each of `arguments`.
  std::string Calls(const std::vector<Json>& arguments, Json fields = Json::object()) const;

  // As the model would write `text`.
  std::string Written(std::string_view text) const;
  // Where generation would stop in `written`, or npos.
  size_t FindEnd(std::string_view written) const;

 private:
  std::string Render(std::span<const ChatMessage> later, bool opens_answer) const;

  const TextModel& text_;
  Json variables_;
  std::vector<std::string> ends_;
  bool wants_text_arguments_ = false;
};

// The text before `word`, or after it. Empty if it is not there.
std::string_view Before(std::string_view text, std::string_view word);
std::string_view After(std::string_view text, std::string_view word);
inline bool Has(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

}  // namespace hearth
