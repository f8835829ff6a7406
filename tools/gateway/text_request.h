// Translates the JSON body of a completion or a chat completion into requests for the daemon.
#pragma once

#include "tools/gateway/api_error.h"

namespace hearth::gateway {

struct TextRequest {
  client::Request common;  // The settings that all choices share. It has no input.
  std::vector<decltype(client::Request::input)> inputs;
  int choices_each = 1;
  bool is_chat = false;
  bool calls_once = false;
  bool streams = false;
  bool streams_usage = false;

  size_t choices() const { return inputs.size() * choices_each; }
  client::Request ForChoice(size_t index) const;
};

TextRequest ReadChatRequest(const Json& body);
TextRequest ReadCompletionRequest(const Json& body);

}  // namespace hearth::gateway
