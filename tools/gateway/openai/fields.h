// The fields that OpenAI's completions, chats and responses share.
#pragma once

#include "tools/gateway/completion.h"

namespace hearth::gateway::openai {

// The model, the sampling, and whether to stream.
TextRequest ReadCommon(const Exchange& exchange, const Json& body);

// `holder` is the object that has a json_schema's `schema`.
void ReadFormat(const Json& format, const Json& holder, client::Request& request);

// Sets the chat's tools, which are in the daemon's form, and its tool choice.
void ReadTools(const Json& body, Json tools, client::Chat& chat, TextRequest& request);

// Sets the template's variables, with the reasoning's `effort`, which may be unset.
void ReadVariables(const Json& body, client::Chat& chat, client::Request& request);

}  // namespace hearth::gateway::openai
