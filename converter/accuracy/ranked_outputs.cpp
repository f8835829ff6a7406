#include "converter/accuracy/ranked_outputs.h"

#include <algorithm>

namespace hearth {
namespace {

constexpr std::string_view kRankings[] = {"ArgMax",  "ArgMin", "Hardmax", "NonMaxSuppression",
                                          "NonZero", "TopK"};

// Parts of operators' names.
constexpr std::string_view kProducts[] = {"Conv", "Dense", "Einsum", "Gemm", "MatMul"};

}  // namespace

std::set<std::string> RankedOutputs(const GenericProgram& program) {
  std::set<int> scores, ranked;
  for (const GenericProgram::Instruction& instruction : program.instructions) {
    const NodeInfo& node = instruction.node.node();
    const auto reads = [&](const std::set<int>& values) {
      return std::ranges::any_of(node.inputs, [&](int input) { return values.contains(input); });
    };
    const bool multiplies = std::ranges::any_of(
        kProducts, [&](std::string_view part) { return node.op.find(part) != std::string::npos; });
    const bool ranks = std::ranges::count(kRankings, node.op) > 0 && reads(scores);
    const bool follows_scores = multiplies || reads(scores), follows_ranks = reads(ranked);
    if (node.op == "Shape" || node.op == "Size") continue;
    for (const int output : node.outputs) {
      if (output == kNone) continue;
      if (follows_scores) scores.insert(output);
      // TopK's values change as little as the scores do.
      if (follows_ranks || (ranks && (node.op != "TopK" || output != node.Output(0))))
        ranked.insert(output);
    }
  }
  std::set<std::string> names;
  for (const Port& output : program.outputs) {
    if (ranked.contains(output.value)) names.insert(output.name);
  }
  return names;
}

}  // namespace hearth
