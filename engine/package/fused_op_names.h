// The operators of the fused path. docs/package-format.md lists their operands.
#pragma once

#include <string_view>

namespace hearth::op {

inline constexpr std::string_view kActivation = "hearth.Activation";
inline constexpr std::string_view kAdd = "Add";
inline constexpr std::string_view kCausalConv = "hearth.CausalConv";
inline constexpr std::string_view kColumns = "hearth.Columns";
inline constexpr std::string_view kCrossAttention = "hearth.CrossAttention";
inline constexpr std::string_view kDiv = "Div";
inline constexpr std::string_view kEmbed = "hearth.Embed";
inline constexpr std::string_view kEqual = "Equal";
inline constexpr std::string_view kExperts = "hearth.Experts";  // On the generic path too.
inline constexpr std::string_view kKeep = "hearth.Keep";
inline constexpr std::string_view kLess = "Less";
inline constexpr std::string_view kLinear = "hearth.Linear";
inline constexpr std::string_view kLinearAttention = "hearth.LinearAttention";
inline constexpr std::string_view kMark = "hearth.Mark";
inline constexpr std::string_view kMax = "Max";
inline constexpr std::string_view kMin = "Min";
inline constexpr std::string_view kMul = "Mul";
inline constexpr std::string_view kNorm = "hearth.Norm";
inline constexpr std::string_view kPagedAttention = "hearth.PagedAttention";
inline constexpr std::string_view kPick = "hearth.Pick";
inline constexpr std::string_view kPositionRows = "hearth.PositionRows";
inline constexpr std::string_view kRotary = "hearth.Rotary";
inline constexpr std::string_view kSampledRows = "hearth.SampledRows";
inline constexpr std::string_view kSoftmax = "hearth.Softmax";
inline constexpr std::string_view kSub = "Sub";
inline constexpr std::string_view kSum = "hearth.Sum";
inline constexpr std::string_view kTake = "hearth.Take";
inline constexpr std::string_view kTopK = "hearth.TopK";

// Whether a token's result depends on the earlier tokens of its sequence.
constexpr bool MixesTokens(std::string_view name) {
  return name == kPagedAttention || name == kCausalConv || name == kLinearAttention;
}

}  // namespace hearth::op
