// One small request for each task. A model's known answers check its arithmetic; this checks the
// rest of a request's way, such as the memory budget and espeak-ng.
#pragma once

#include "engine/base/result.h"
#include "ipc/client/hearth.hpp"

namespace hearth {

// `task` is one of the model's, or "see" if it takes pictures. Returns what came back, in words.
client::Result<std::string> TryTask(client::Client& daemon, const std::string& model,
                                    bool has_tokenizer, const std::string& task);

}  // namespace hearth
