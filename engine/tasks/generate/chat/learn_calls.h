// Learns how a template writes tool calls, from the tool's name on.
#pragma once

#include "engine/tasks/generate/chat/answer_form.h"
#include "engine/tasks/generate/chat/template_probe.h"

namespace hearth {

// Sets all but the trigger and the lead. `text_end` is what the template writes after an answer's
// text. Returns nullopt for calls that no CallForm describes.
std::optional<CallForm> LearnCalls(const TemplateProbe& probe, std::string_view text_end);

// The marker for a piece of a made-up call: its names, ids and numbers become holes.
std::string WithHoles(std::string_view written);

}  // namespace hearth
