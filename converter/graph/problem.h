// A problem that the converter reports, and the stages at which one can arise.
#pragma once

#include <string>
#include <string_view>

#include "engine/package/node_info.h"

namespace hearth {

namespace stage {
inline constexpr std::string_view kImport = "import";      // The file or the graph is malformed.
inline constexpr std::string_view kWeights = "weights";    // A weight is missing or misshapen.
inline constexpr std::string_view kOperator = "operator";  // Something is not implemented.
inline constexpr std::string_view kShapes = "shapes";      // A node's operands do not fit together.
inline constexpr std::string_view kLift = "lift";          // A decoder stays on the generic path.
inline constexpr std::string_view kPackage = "package";
inline constexpr std::string_view kVerify = "verify";
}  // namespace stage

struct Problem {
  // `node` and `op_type` are the names in the user's file, or empty if no node is at fault.
  std::string node;
  std::string op_type;
  std::string_view stage;
  std::string reason;
  int origin = kNone;  // Node::origin
};

}  // namespace hearth
