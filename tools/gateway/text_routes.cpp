// The routes for completions. Several choices run one after another, on the same cached prompt.
#include <random>

#include "tools/gateway/routes.h"
#include "tools/gateway/text_request.h"

namespace hearth::gateway {
namespace {

Json ReasonOf(const hearth_finish& finish) {
  if (finish.reason == hearth_finish_reason{}) return nullptr;
  if (finish.reason == HEARTH_FINISH_TOOL_CALLS) return "tool_calls";
  return finish.reason == HEARTH_FINISH_STOP ? "stop" : "length";
}

Json ChatLogprobs(const std::vector<client::Logprob>& logprobs, bool with_top) {
  Json list = Json::array();
  for (const auto& [token, text, logprob, top] : logprobs) {
    list.push_back({{"token", text},
                    {"logprob", logprob},
                    {"bytes", std::vector<uint8_t>(text.begin(), text.end())}});
    if (with_top) list.back()["top_logprobs"] = ChatLogprobs(top, false);
  }
  return list;
}

// Turns a whole answer, or each piece of one, into a choice.
class ChoiceWriter {
 public:
  ChoiceWriter(const TextRequest& request, size_t index) : request_(request), index_(index) {}

  Json Write(const client::Answer& part) {
    Json choice = {{"index", index_}};
    if (request_.is_chat) {
      choice[request_.streams ? "delta" : "message"] = Message(part);
    } else {
      choice["text"] = part.text;
    }
    choice["logprobs"] = request_.common.top_logprobs ? Logprobs(part.logprobs) : Json();
    choice["finish_reason"] = ReasonOf(part.finish);
    return choice;
  }

 private:
  Json Message(const client::Answer& part) {
    Json message = Json::object();
    if (!std::exchange(begun_, true)) message = {{"role", "assistant"}, {"content", nullptr}};
    if (!part.text.empty() || (!message.empty() && part.tool_calls.empty()))
      message["content"] = part.text;
    if (!part.reasoning.empty()) message["reasoning_content"] = part.reasoning;
    for (const auto& [id, name, arguments] : part.tool_calls) {
      if (request_.calls_once && calls_ > 0) break;
      Json call = {{"id", id},
                   {"type", "function"},
                   {"function", {{"name", name}, {"arguments", arguments}}}};
      if (request_.streams) call["index"] = calls_;
      ++calls_;
      message["tool_calls"].push_back(std::move(call));
    }
    return message;
  }

  Json Logprobs(const std::vector<client::Logprob>& logprobs) {
    if (request_.is_chat) return {{"content", ChatLogprobs(logprobs, true)}};
    Json tokens = Json::array(), own = Json::array(), others = Json::array(),
         offsets = Json::array();
    for (const auto& [token, text, logprob, top] : logprobs) {
      tokens.push_back(text);
      own.push_back(logprob);
      offsets.push_back(offset_);
      offset_ += std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
      Json& likeliest = others.emplace_back(Json::object());
      for (const client::Logprob& other : top) likeliest.emplace(other.text, other.logprob);
    }
    return {{"tokens", tokens},
            {"token_logprobs", own},
            {"top_logprobs", others},
            {"text_offset", offsets}};
  }

  const TextRequest& request_;
  size_t index_;
  bool begun_ = false;
  int calls_ = 0;
  int64_t offset_ = 0;
};

class Completion {
 public:
  Completion(TextRequest request, std::shared_ptr<Exchange> exchange)
      : request_(std::move(request)), exchange_(std::move(exchange)) {
    std::random_device random;
    const char* chat_kind = request_.streams ? "chat.completion.chunk" : "chat.completion";
    head_ = {{"id", fmt::format("{}cmpl-{:08x}{:08x}", request_.is_chat ? "chat" : "", random(),
                                random())},
             {"object", request_.is_chat ? chat_kind : "text_completion"},
             {"created", std::time(nullptr)},
             {"model", request_.common.model}};
    // Waiting before the response starts lets a refusal still get its own HTTP status.
    Start(0);
  }

  Json Whole() {
    Json choices = Json::array();
    for (size_t index = 0; index < request_.choices(); ++index) {
      client::Answer answer;
      Read(index, [&](const hearth_event& event) { answer.Add(event); });
      choices.push_back(ChoiceWriter(request_, index).Write(answer));
    }
    return With(std::move(choices), Usage());
  }

  void Stream(const SendEvent& send) {
    for (size_t index = 0; index < request_.choices(); ++index) {
      ChoiceWriter writer(request_, index);
      Read(index, [&](const hearth_event& event) {
        client::Answer part;
        part.Add(event);
        send(With(Json::array({writer.Write(part)}), nullptr));
      });
    }
    if (request_.streams_usage) send(With(Json::array(), Usage()));
  }

 private:
  void Start(size_t index) {
    stream_ = Unwrap(exchange_->daemon().Start(request_.ForChoice(index)));
    event_ = &exchange_->Next(*stream_);
  }

  void Read(size_t index, const std::function<void(const hearth_event&)>& take) {
    if (index > 0) Start(index);
    for (take(*event_); event_->finish == nullptr; take(*event_))
      event_ = &exchange_->Next(*stream_);
    generated_ += event_->finish->generated_tokens;
    if (index % request_.choices_each != 0) return;
    prompt_ += event_->finish->prompt_tokens;
    cached_ += event_->finish->cached_tokens;
  }

  Json Usage() const {
    return {{"prompt_tokens", prompt_},
            {"completion_tokens", generated_},
            {"total_tokens", prompt_ + generated_},
            {"prompt_tokens_details", {{"cached_tokens", cached_}}}};
  }

  Json With(Json choices, Json usage) const {
    Json body = head_;
    body["choices"] = std::move(choices);
    if (!usage.is_null() || request_.streams_usage) body["usage"] = std::move(usage);
    return body;
  }

  const TextRequest request_;
  const std::shared_ptr<Exchange> exchange_;
  Json head_;
  std::optional<client::Stream> stream_;
  const hearth_event* event_ = nullptr;
  uint64_t prompt_ = 0, cached_ = 0, generated_ = 0;
};

void Complete(TextRequest request, const Route& route) {
  const bool streams = request.streams;
  const auto completion = std::make_shared<Completion>(std::move(request), route.exchange);
  if (!streams) return Reply(route.response, completion->Whole());
  ReplyWithEvents(route.response,
                  [completion](const SendEvent& send) { completion->Stream(send); });
}

}  // namespace

void ChatCompletions(const Route& route) {
  Complete(ReadChatRequest(JsonBody(route.request)), route);
}

void Completions(const Route& route) {
  Complete(ReadCompletionRequest(JsonBody(route.request)), route);
}

}  // namespace hearth::gateway
