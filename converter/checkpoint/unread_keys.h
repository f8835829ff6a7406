// What to make of a key in config.json that the family's description did not read.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace hearth::checkpoint {

enum class UnreadKey {
  kHarmless,         // It is known not to change what the model computes.
  kIgnored,          // transformers does not apply it to this family. The user is warned.
  kMayChangeResult,  // The checkpoint is refused.
};

UnreadKey JudgeUnreadKey(const std::string& key, const nlohmann::json& value);

}  // namespace hearth::checkpoint
