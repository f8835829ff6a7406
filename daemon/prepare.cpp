#include "daemon/prepare.h"

#include <utf8proc.h>

#include <random>

#include "engine/text/text_model.h"

namespace hearth {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr int kMaxMessages = 16384;

// Whether `text` is UTF-8, and each of its characters is `allowed`.
template <class Predicate>
bool AllCharacters(std::string_view text, const Predicate& allowed) {
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &character);
    if (size < 0 || !allowed(character)) return false;
    text.remove_prefix(size);
  }
  return true;
}

Status CheckUtf8(std::string_view what, std::string_view text) {
  if (AllCharacters(text, [](int) { return true; })) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} is not valid UTF-8", what);
}

Result<const TextModel*> TextOf(const ServedModel& model) {
  if (const TextModel* text = model.model->text()) return text;
  return Fail(ErrorCode::kUnsupported, "model '{}' has no tokenizer, so it takes only token ids",
              model.name);
}

Result<std::vector<TokenId>> TokenizeChat(const ServedModel& model, const ipc::Chat& chat) {
  HEARTH_ASSIGN(const TextModel* text, TextOf(model));
  if (!text->has_chat_template()) {
    return Fail(ErrorCode::kUnsupported, "model '{}' has no chat template; give it raw text",
                model.name);
  }
  if (chat.messages().empty() || chat.messages_size() > kMaxMessages) {
    return Fail(ErrorCode::kInvalidArgument, "a chat must have 1 to {} messages, not {}",
                kMaxMessages, chat.messages_size());
  }
  std::vector<ChatMessage> messages;
  for (const ipc::ChatMessage& message : chat.messages()) {
    HEARTH_TRY(CheckName("role", message.role()));
    HEARTH_TRY(CheckUtf8("a message", message.content()));
    messages.push_back({message.role(), message.content()});
  }
  return text->EncodeChat(messages, {.variables_json = chat.variables_json()});
}

Result<std::vector<TokenId>> TokenizeInput(const ServedModel& model, const ipc::Generate& request,
                                           bool starts_sequence) {
  if (request.has_text()) return TokenizeText(model, request.text(), starts_sequence);
  if (request.has_chat()) return TokenizeChat(model, request.chat());
  if (!request.has_tokens()) {
    return Fail(ErrorCode::kInvalidArgument, "the request has no text, tokens or messages");
  }
  return std::vector<TokenId>(request.tokens().ids().begin(), request.tokens().ids().end());
}

SamplingOptions Override(SamplingOptions options, const ipc::Sampling& with) {
  if (with.has_temperature()) options.temperature = with.temperature();
  if (with.has_top_k()) options.top_k = with.top_k();
  if (with.has_top_p()) options.top_p = with.top_p();
  if (with.has_min_p()) options.min_p = with.min_p();
  if (with.has_repetition_penalty()) options.repetition_penalty = with.repetition_penalty();
  return options;
}

}  // namespace

Status CheckName(std::string_view what, std::string_view name) {
  const auto visible = [](int character) {
    return utf8proc_category(character) != UTF8PROC_CATEGORY_CC;
  };
  if (!name.empty() && name.size() <= kMaxNameBytes && AllCharacters(name, visible)) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "a {} must be 1 to {} bytes of UTF-8, without control characters", what,
              kMaxNameBytes);
}

Result<std::vector<TokenId>> TokenizeText(const ServedModel& model, std::string_view text,
                                          bool starts_sequence) {
  HEARTH_TRY(CheckUtf8("the text", text));
  HEARTH_ASSIGN(const TextModel* text_model, TextOf(model));
  return text_model->EncodeText(text, starts_sequence);
}

Result<JobSpec> PrepareJob(const ServedModel& model, const ipc::Generate& request) {
  HEARTH_TRY(model.model->CheckGenerates());
  const GenerationDefaults& defaults = model.model->info().defaults;
  JobSpec spec;
  spec.priority = request.priority();
  GenerationRequest& generation = spec.generation;
  generation.sampling = Override(defaults.sampling, request.sampling());
  generation.end_tokens = defaults.end_tokens;
  generation.speculate = request.speculate();
  // A random seed has 32 bits, so that it survives a JSON reader that holds numbers as doubles.
  generation.seed = request.has_seed() ? request.seed() : std::random_device()();
  if (request.has_max_tokens()) generation.max_tokens = request.max_tokens();
  for (const std::string& stop : request.stop()) {
    HEARTH_TRY(TextOf(model));
    HEARTH_TRY(CheckUtf8("a stop string", stop));
    generation.stop_strings.push_back(stop);
  }
  if (request.has_conversation()) {
    HEARTH_TRY(CheckName("conversation id", request.conversation()));
    if (request.has_chat()) {
      return Fail(ErrorCode::kInvalidArgument,
                  "a chat sends its whole history, so it cannot name a conversation");
    }
    spec.conversation = {model.name, request.conversation()};
    HEARTH_ASSIGN(spec.continuation, TokenizeInput(model, request, /*starts_sequence=*/false));
  }
  HEARTH_ASSIGN(generation.prompt, TokenizeInput(model, request, /*starts_sequence=*/true));
  return spec;
}

}  // namespace hearth
