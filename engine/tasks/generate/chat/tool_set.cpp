#include "engine/tasks/generate/chat/tool_set.h"

#include <set>

#include "engine/tasks/generate/chat/markers.h"
#include "engine/tasks/generate/constraint/json_schema.h"

namespace hearth {
namespace {

bool IsToolName(const Json& name) {
  if (!name.is_string()) return false;
  const auto& text = name.get_ref<const std::string&>();
  return !text.empty() && text.size() <= kMaxNameBytes &&
         std::ranges::all_of(text, IsNameCharacter);
}

}  // namespace

Result<ToolSet> ToolSet::Parse(std::string_view tools_json) {
  HEARTH_TRY(CheckConstraintSize(tools_json.size(), "the list of tools"));
  ToolSet tools;
  HEARTH_ASSIGN(tools.list_,
                ParseJson(tools_json.empty() ? "[]" : tools_json, "the list of tools"));
  HEARTH_REQUIRE(tools.list_.is_array(), "the tools are not an array");
  std::set<std::string> names;
  for (const Json& tool : tools.list_) {
    const Json& name = Field(Field(tool, "function"), "name");
    HEARTH_REQUIRE(
        IsToolName(name) && names.insert(name.get<std::string>()).second,
        "tool {} needs a function with a name of its own: up to {} letters, digits and _-.",
        names.size() + 1, kMaxNameBytes);
  }
  return tools;
}

}  // namespace hearth
