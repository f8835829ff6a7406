#include "daemon/requests/prompt.h"

#include <algorithm>
#include <set>

#include "daemon/base/names.h"
#include "daemon/requests/chat_encoding.h"
#include "daemon/requests/pictures.h"
#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

using Tokens = std::vector<TokenId>;

constexpr int kMaxMessages = 16384;

// Room for an answer whose request sets no limit.
constexpr int kUsualAnswerTokens = 256;

// What is never dropped, and then the turns that may be.
struct Context {
  stored::Turn head;
  std::vector<stored::Turn> turns;
};

Result<const TextModel*> TextOf(const ServedModel& model) {
  if (const TextModel* text = model.model->text()) return text;
  return Fail(ErrorCode::kUnsupported, "model '{}' has no tokenizer, so it takes only token ids",
              model.name);
}

bool IsSystem(const stored::Message& message) { return CanonicalRole(message.role()) == "system"; }

void AddMessage(stored::Turn& turn, const std::string& role, const std::string& content) {
  stored::Message& message = *turn.add_messages();
  message.set_role(role);
  message.set_content(content);
}

// The stored message and the wire's have the same fields.
template <class From, class To>
void CopyMessage(const From& from, To& to) {
  to.set_role(from.role());
  to.set_content(from.content());
  if (from.has_tool_call_id()) to.set_tool_call_id(from.tool_call_id());
  if (!from.reasoning().empty()) to.set_reasoning(from.reasoning());
  for (const auto& call : from.tool_calls()) {
    auto& copy = *to.add_tool_calls();
    copy.set_id(call.id());
    copy.set_name(call.name());
    copy.set_arguments_json(call.arguments_json());
  }
}

bool HasCalls(const stored::Turn& turn) {
  return std::ranges::any_of(turn.messages(), &stored::Message::tool_calls_size);
}

const stored::TemplateInputs& LatestInputs(std::span<const stored::Turn> turns) {
  const auto latest =
      std::ranges::find_if(turns.rbegin(), turns.rend(), &stored::Turn::has_template_inputs);
  return latest != turns.rend() ? latest->template_inputs()
                                : stored::TemplateInputs::default_instance();
}

Result<ChatSetting> SettingOf(const ServedModel& model, const stored::TemplateInputs& inputs,
                              const Context& context, bool must_call) {
  HEARTH_ASSIGN(const TextModel* text, TextOf(model));
  const bool has_tools =
      inputs.has_tools_json() || must_call || std::ranges::any_of(context.turns, HasCalls);
  HEARTH_ASSIGN(ToolSet tools, ToolSet::Parse(inputs.tools_json()));
  HEARTH_ASSIGN(TemplateTraits traits,
                LearnTemplate(*text, inputs.variables_json(),
                              model.model->info().defaults.end_tokens, has_tools));
  return ChatSetting{text, std::move(traits), std::move(tools), has_tools, inputs.variables_json()};
}

// Moves the leading messages of the system into a turn of their own.
stored::Turn TakeSystemPrompt(stored::Turn& turn) {
  auto& messages = *turn.mutable_messages();
  const auto end = std::find_if_not(messages.begin(), messages.end(), IsSystem);
  stored::Turn prompt;
  prompt.mutable_messages()->Assign(messages.begin(), end);
  messages.erase(messages.begin(), end);
  return prompt;
}

// Likewise for the input of a raw turn. One that does not say where its input ends is moved whole.
stored::Turn TakeInput(stored::Turn& turn) {
  stored::Turn input = turn;
  const auto move_start = [](auto& rest, auto& start, int64_t wanted) {
    const int64_t count = std::min<int64_t>(wanted, rest.size());
    rest.erase(rest.begin(), rest.begin() + count);
    start.erase(start.begin() + count, start.end());
  };
  const bool is_marked = turn.has_input_tokens();
  move_start(*turn.mutable_messages(), *input.mutable_messages(), is_marked ? 1 : INT_MAX);
  move_start(*turn.mutable_tokens(), *input.mutable_tokens(),
             is_marked ? turn.input_tokens() : INT_MAX);
  return input;
}

// A raw conversation has no system prompt, so its first input stands for one.
Context ContextOf(History history) {
  const auto take_head = history.first.raw() ? TakeInput : TakeSystemPrompt;
  if (history.first_kept() == 0 && !history.kept.empty()) take_head(history.kept[0]);
  return {take_head(history.first), std::move(history.kept)};
}

Result<std::vector<stored::Turn>> ChatTurns(const ServedModel& model, const ipc::Chat& chat,
                                            const History& history, PictureSet& pictures) {
  HEARTH_ASSIGN(const TextModel* text, TextOf(model));
  if (!text->has_chat_template()) {
    return Fail(ErrorCode::kUnsupported, "model '{}' has no chat template; give it raw text",
                model.name);
  }
  if (chat.messages().empty() || chat.messages_size() > kMaxMessages) {
    return Fail(ErrorCode::kInvalidArgument, "a chat must have 1 to {} messages, not {}",
                kMaxMessages, chat.messages_size());
  }
  std::vector<stored::Turn> turns(1);
  bool has_user = false;
  std::set<std::string> roles;
  for (const ipc::ChatMessage& message : chat.messages()) {
    HEARTH_TRY(CheckName("role", message.role()));
    const std::string role = CanonicalRole(message.role());
    if (roles.insert(role).second) HEARTH_TRY(CheckRole(*text, role, chat.variables_json()));
    if (role == "user" && std::exchange(has_user, true)) turns.emplace_back();
    stored::Message& copy = *turns.back().add_messages();
    CopyMessage(message, copy);
    HEARTH_TRY(pictures.Add(message, copy));
    if (message.role() != "developer") copy.set_role(role);
  }
  // An app may send its system prompt with every turn.
  stored::Turn stored = history.first, sent = turns[0];
  if (TakeSystemPrompt(stored).SerializeAsString() == TakeSystemPrompt(sent).SerializeAsString()) {
    turns[0] = std::move(sent);
  }
  return turns;
}

Result<std::vector<stored::Turn>> RawTurn(const ServedModel& model, const ipc::Generate& request,
                                          bool is_first) {
  stored::Turn turn;
  turn.set_raw(true);
  if (request.has_text()) {
    HEARTH_ASSIGN(const Tokens tokens, TokenizeText(model, request.text(), is_first));
    turn.mutable_tokens()->Assign(tokens.begin(), tokens.end());
    AddMessage(turn, "input", request.text());
  } else if (request.has_tokens()) {
    *turn.mutable_tokens() = request.tokens().ids();
    const TextModel* text = request.has_conversation() ? model.model->text() : nullptr;
    AddMessage(turn, "input",
               text != nullptr
                   ? text->tokenizer().Decode(
                         {turn.tokens().data(), turn.tokens().data() + turn.tokens_size()})
                   : "");
  } else {
    return Fail(ErrorCode::kInvalidArgument, "the request has no text, tokens or messages");
  }
  if (is_first) turn.set_input_tokens(turn.tokens_size());
  return std::vector{std::move(turn)};
}

Status AppendRaw(const ServedModel& model, const stored::Turn& turn, Tokens& tokens) {
  if (turn.text_hash() == model.text_hash) {
    tokens.insert(tokens.end(), turn.tokens().begin(), turn.tokens().end());
    return {};
  }
  if (turn.text_hash().empty() || model.text_hash.empty()) {
    return Fail(ErrorCode::kUnsupported,
                "model '{}' was replaced, and only one of the two has a tokenizer, so the "
                "conversation's ids cannot be carried over",
                model.name);
  }
  for (const stored::Message& message : turn.messages()) {
    HEARTH_ASSIGN(const Tokens own, TokenizeText(model, message.content(), tokens.empty()));
    tokens.insert(tokens.end(), own.begin(), own.end());
  }
  return {};
}

// Without the first `dropped` turns.
Result<EncodedPrompt> Encode(const ServedModel& model, const ipc::Generate& request,
                             const Context& context, const PictureSet& pictures,
                             const std::optional<ChatSetting>& chat, size_t dropped) {
  std::vector<const stored::Turn*> turns = {&context.head};
  for (const stored::Turn& turn : std::span(context.turns).subspan(dropped)) turns.push_back(&turn);
  EncodedPrompt prompt;
  if (!chat) {
    for (const stored::Turn* turn : turns) HEARTH_TRY(AppendRaw(model, *turn, prompt.tokens));
    return prompt;
  }
  std::vector<ToolMessage> messages;
  for (const stored::Turn* turn : turns) {
    for (const stored::Message& message : turn->messages()) {
      const std::string role = CanonicalRole(message.role());
      HEARTH_ASSIGN(std::string content, pictures.MarkedContent(message, prompt.pictures));
      messages.push_back({role,
                          std::move(content),
                          {},
                          role == "user" ? "" : message.tool_call_id(),
                          message.reasoning()});
      for (const stored::ToolCall& call : message.tool_calls())
        messages.back().calls.push_back({call.id(), call.name(), call.arguments_json()});
    }
  }
  HEARTH_ASSIGN(prompt.tokens,
                EncodeWholeChat(*chat, std::move(messages), request.chat().continue_last()));
  if (prompt.pictures.empty()) return prompt;
  HEARTH_ASSIGN(static_cast<PicturePrompt&>(prompt),
                PlacePictures(*model.model, prompt.tokens, prompt.pictures));
  return prompt;
}

Status TakePictures(History& history, PictureSet& pictures) {
  HEARTH_TRY(pictures.TakeFrom(history.first));
  for (stored::Turn& turn : history.kept) HEARTH_TRY(pictures.TakeFrom(turn));
  return {};
}

// Dropping a turn costs a recompute of all that follows, so it frees a quarter of the room at once.
Status DropOldestTurns(const ServedModel& model, const ipc::Generate& request,
                       const Context& context, const PictureSet& pictures, int context_length,
                       Prompt& prompt) {
  const int answer = request.has_max_tokens() ? request.max_tokens() : kUsualAnswerTokens;
  const int room = context_length - std::clamp(answer, 0, context_length / 2);
  if (std::ssize(prompt.tokens) <= room || context.turns.size() < 2) return {};
  size_t fewest = 1;
  for (size_t enough = context.turns.size() - 1; fewest < enough;) {
    const size_t middle = (fewest + enough) / 2;
    HEARTH_ASSIGN(const EncodedPrompt rest,
                  Encode(model, request, context, pictures, prompt.chat, middle));
    if (std::ssize(rest.tokens) <= room - room / 4) {
      enough = middle;
    } else {
      fewest = middle + 1;
    }
  }
  HEARTH_ASSIGN(EncodedPrompt rest, Encode(model, request, context, pictures, prompt.chat, fewest));
  prompt.dropped_turns = static_cast<int>(fewest);
  prompt.dropped_tokens =
      static_cast<int>(std::max<int64_t>(0, std::ssize(prompt.tokens) - std::ssize(rest.tokens)));
  static_cast<EncodedPrompt&>(prompt) = std::move(rest);
  return {};
}

}  // namespace

Result<Prompt> BuildPrompt(const ServedModel& model, const ipc::Generate& request, int file,
                           History history, int context_length) {
  if (history.turns > 0 && history.first.raw() == request.has_chat()) {
    return Fail(ErrorCode::kInvalidArgument,
                "conversation '{}' is {}, and takes only that kind of input",
                request.conversation(), history.first.raw() ? "raw text or ids" : "a chat");
  }
  PictureSet pictures(model, file);
  HEARTH_TRY(TakePictures(history, pictures));
  Prompt prompt;
  HEARTH_ASSIGN(prompt.new_turns, request.has_chat()
                                      ? ChatTurns(model, request.chat(), history, pictures)
                                      : RawTurn(model, request, history.turns == 0));
  for (stored::Turn& turn : prompt.new_turns) {
    turn.set_text_hash(model.text_hash);
    turn.set_first_kept(history.first_kept());
    history.kept.push_back(turn);
    if (history.turns++ == 0) history.first = turn;
  }
  const int turns = history.turns;
  const Context context = ContextOf(std::move(history));
  const ipc::Chat& chat = request.chat();
  stored::TemplateInputs inputs;
  if (chat.has_tools_json() && chat.tool_choice() != ipc::Chat::NONE)
    inputs.set_tools_json(chat.tools_json());
  if (!chat.variables_json().empty()) inputs.set_variables_json(chat.variables_json());
  if (request.has_chat()) {
    HEARTH_REQUIRE(!chat.continue_last() || !request.has_conversation(),
                   "a message cannot be continued in a stored conversation");
    HEARTH_ASSIGN(prompt.chat,
                  SettingOf(model, inputs, context, chat.tool_choice() == ipc::Chat::REQUIRED));
  }
  HEARTH_ASSIGN(static_cast<EncodedPrompt&>(prompt),
                Encode(model, request, context, pictures, prompt.chat, 0));
  if (request.drop_oldest_turns())
    HEARTH_TRY(DropOldestTurns(model, request, context, pictures, context_length, prompt));
  stored::Turn& last = prompt.new_turns.back();
  if (prompt.dropped_turns > 0)
    last.set_first_kept(turns - context.turns.size() + prompt.dropped_turns);
  const auto kept = std::span(context.turns).subspan(prompt.dropped_turns);
  if (inputs.SerializeAsString() != LatestInputs(kept).SerializeAsString())
    *last.mutable_template_inputs() = std::move(inputs);
  last.set_context_tokens(prompt.tokens.size());
  for (stored::Turn& turn : prompt.new_turns) {
    if (request.has_conversation()) HEARTH_TRY(pictures.CopyInto(turn));
  }
  return prompt;
}

void AddAnswer(std::span<const TokenId> tokens, const ipc::ChatMessage& answer,
               stored::Turn& turn) {
  stored::Message& message = *turn.add_messages();
  CopyMessage(answer, message);
  message.set_role(turn.raw() ? "answer" : "assistant");
  turn.mutable_tokens()->Add(tokens.begin(), tokens.end());
  turn.set_context_tokens(turn.context_tokens() + tokens.size());
}

Result<Tokens> TokensInContext(const ServedModel& model, History history) {
  ipc::Generate request;
  const bool is_chat = !history.first.raw();
  PictureSet pictures(model, /*file=*/-1);
  HEARTH_TRY(TakePictures(history, pictures));
  Context context = ContextOf(std::move(history));
  std::optional<ChatSetting> chat;
  if (is_chat) {
    HEARTH_ASSIGN(chat,
                  SettingOf(model, LatestInputs(context.turns), context, /*must_call=*/false));
    // How a template writes the turns may depend on the question that follows them.
    AddMessage(context.turns.emplace_back(), "user", "");
  }
  HEARTH_ASSIGN(const EncodedPrompt prompt, Encode(model, request, context, pictures, chat, 0));
  return CacheKeys(prompt.tokens, prompt.spans);
}

std::vector<ipc::ChatMessage> MessagesInContext(History history) {
  Context context = ContextOf(std::move(history));
  context.turns.insert(context.turns.begin(), std::move(context.head));
  std::vector<ipc::ChatMessage> messages;
  for (const stored::Turn& turn : context.turns) {
    for (const stored::Message& message : turn.messages()) {
      CopyMessage(message, messages.emplace_back());
      for (const stored::Picture& picture : message.pictures()) {
        ipc::Picture& listed = *messages.back().add_pictures();
        listed.set_width(picture.width());
        listed.set_height(picture.height());
        listed.set_position(picture.position());
        if (picture.has_max_tiles()) listed.set_max_tiles(picture.max_tiles());
      }
    }
  }
  return messages;
}

Result<Tokens> TokenizeText(const ServedModel& model, std::string_view text, bool starts_sequence) {
  HEARTH_ASSIGN(const TextModel* text_model, TextOf(model));
  return text_model->EncodeText(text, starts_sequence);
}

}  // namespace hearth
