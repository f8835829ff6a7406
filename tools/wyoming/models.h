// The models that a Wyoming client is offered, and the one that a request gets.
#pragma once

#include <span>

#include "engine/base/json.h"
#include "ipc/client/hearth.hpp"

namespace hearth::wyoming {

using Models = std::vector<const hearth_model_info*>;

// Those with the task. If there are any `names`, only those, and in that order.
Models Offered(const Models& all, std::span<const std::string> names, std::string_view task);

// The data of an `info` event.
Json Describe(const Models& transcribers, const Models& voices);

// The model of that name, or else the first for the language. Either may be empty.
Result<const hearth_model_info*> Choose(const Models& offered, std::string_view task,
                                        const std::string& name, const std::string& language);

}  // namespace hearth::wyoming
