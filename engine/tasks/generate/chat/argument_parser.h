// Rewrites one call's arguments as a JSON object while they stream.
#pragma once

#include "engine/tasks/generate/chat/answer_form.h"
#include "engine/tasks/generate/chat/value_reader.h"

namespace hearth {

class ArgumentParser {
 public:
  // Both must outlive the parser.
  ArgumentParser(const CallForm& form, const std::map<std::string, Types>& signature)
      : form_(&form), signature_(&signature), value_(form.notation) {}

  // As ValueReader::Read. Once done, `json` is invalid if the text was.
  size_t Read(std::string_view text, bool last, std::string& json);

  bool done() const { return state_ == State::kDone; }

 private:
  enum class State : uint8_t { kNextKey, kTextStart, kText, kValue, kAfterValue, kDone };

  // Each returns how much it took, or nullopt if it needs more text.
  std::optional<size_t> ReadKey(std::string_view text, bool last, std::string& json);
  std::optional<size_t> ReadText(std::string_view text, std::string& json);
  std::optional<size_t> Step(std::string_view text, bool last, std::string& json);
  void EndText(std::string& json);

  const CallForm* form_;
  const std::map<std::string, Types>* signature_;
  State state_ = State::kNextKey;
  bool is_first_ = true;
  const ArgumentFrames::Frame* frame_ = nullptr;
  // Raw text that might be another type than a string is held until its end.
  Types other_types_ = 0;
  std::string held_;
  ValueReader value_;
};

}  // namespace hearth
