// Sets up how a generation's answer is constrained, and how a chat's is split into its parts.
#pragma once

#include "daemon/requests/prompt.h"
#include "engine/tasks/generate/generation.h"

namespace hearth {

// May add to the prompt's tokens.
Status ShapeAnswer(const ipc::Generate& request, Prompt& prompt, GenerationRequest& generation);

}  // namespace hearth
