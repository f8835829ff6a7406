// Embeds texts, for any dialect.
#pragma once

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

// Takes the texts from the member `key` of `body`, and heeds its `dimensions`, `prompt_name` and
// `input_type`.
client::Answer Embed(Exchange& exchange, const std::string& model, const Json& body,
                     const char* key, bool truncates);

}  // namespace hearth::gateway
