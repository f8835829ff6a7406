#include "converter/voice/plan_voice.h"

namespace hearth {

Result<std::optional<Planned>> PlanVoice(std::vector<NamedGraph>& /*sources*/,
                                         std::span<const Path> /*folders*/,
                                         const CompileOptions& /*options*/, Report& /*report*/) {
  return std::nullopt;
}

}  // namespace hearth
