// A request for text in no dialect, and its run on the daemon. Each dialect reads its own request
// into this one, and writes the pieces of the answer in its own way.
#pragma once

#include <functional>

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

struct TextRequest {
  client::Request common;  // The settings that all choices share. It has no input.
  std::vector<decltype(client::Request::input)> inputs;
  int choices_each = 1;
  bool calls_once = false;  // Later tool calls are dropped.

  size_t choices() const { return inputs.size() * choices_each; }
  // Moves the input out if no later choice has it, since pictures are large.
  client::Request TakeChoice(size_t index);
};

// Templates have several names for their switch. `effort` may be empty.
void SetReasoning(bool enabled, const std::string& effort, Json& variables,
                  client::Request& request);

// Where the protocol has a last message of the assistant's continued. An empty one is dropped.
void ContinueLastAnswer(client::Chat& chat);

// OpenAI's form of a tool, which the daemon takes, from another that has these at its top.
Json FunctionTool(const Json& tool, const char* schema_key);

// A string, or the `text` of each part of an array, on a line each. Any other part is refused.
std::string TextOfParts(const Json& content, const char* name);

// Appends to a message the text that TextOfParts gives, and the pictures, each in its place in the
// text.
void ReadContent(Exchange& exchange, const Json& content, const char* name,
                 client::Message& message);

// `tool_calls` has the calls that it completes.
struct Piece : client::Answer {
  std::vector<client::ToolCall> call_parts;  // If they were not asked for, the whole calls.
  std::string stop_string;

  bool is_last() const { return finish.reason != hearth_finish_reason{}; }
};

// Several choices run one after another, on the same cached prompt.
class Completion {
 public:
  // Waits for the first event, so that a refusal still gets its own HTTP status.
  Completion(Exchange& exchange, TextRequest request);

  const TextRequest& request() const { return request_; }

  // Call either once for each choice, in order.
  void Read(size_t choice, const std::function<void(const Piece&)>& take);
  Piece Whole(size_t choice);

 private:
  void Start(size_t choice);

  Exchange& exchange_;
  TextRequest request_;
  std::optional<client::Stream> stream_;
  const hearth_event* event_ = nullptr;
};

}  // namespace hearth::gateway
