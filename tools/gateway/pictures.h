// The pictures of a request, in any dialect.
#pragma once

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

// Decodes a data URL or plain base64. Any other URL is refused, since the gateway fetches nothing.
// `name` is the request's field.
client::Picture ReadPicture(Exchange& exchange, const Json& encoded, const char* name);

// Returns nothing unless the part of a message's content is a picture, as OpenAI's chats or
// responses or Anthropic's messages write one.
std::optional<client::Picture> ReadPicturePart(Exchange& exchange, const Json& part);

}  // namespace hearth::gateway
