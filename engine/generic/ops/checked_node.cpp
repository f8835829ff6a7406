#include "engine/generic/ops/checked_node.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

bool Has(std::string_view word, char mark) { return word.find(mark) != word.npos; }

std::string Spell(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
  if (const auto* ints = std::get_if<0>(&attribute))
    return fmt::format("{}", fmt::join(*ints, ","));
  return fmt::format("{:g}", fmt::join(std::get<1>(attribute), ","));
}

// An operator reads an attribute of another kind as if it were absent.
bool HasItsKind(std::string_view word, std::string_view name, const Attribute& value) {
  constexpr std::string_view kTexts[] = {"activations", "equation", "function"};
  constexpr std::string_view kFloats[] = {"a_scale",
                                          "activation_alpha",
                                          "activation_beta",
                                          "addend_scale",
                                          "alpha",
                                          "b_scale",
                                          "beta",
                                          "bias",
                                          "clip",
                                          "cubic_coeff_a",
                                          "epsilon",
                                          "extrapolation_value",
                                          "gamma",
                                          "high",
                                          "k_norm_epsilon",
                                          "lambd",
                                          "limit",
                                          "low",
                                          "mask_filter_value",
                                          "max",
                                          "mean",
                                          "min",
                                          "momentum",
                                          "q_norm_epsilon",
                                          "qk_norm_epsilon",
                                          "ratio",
                                          "scale",
                                          "seed",
                                          "softcap",
                                          "spatial_scale",
                                          "swiglu_limit",
                                          "value",
                                          "y_scale"};
  const size_t choices = word.find('=');
  const bool is_text = choices == word.npos ? std::ranges::count(kTexts, name) > 0
                                            : std::isdigit(word[choices + 1]) == 0;
  if (const auto* floats = std::get_if<1>(&value)) {
    // An empty list has no kind.
    const bool may_be_list = name.starts_with("activation_");
    return floats->empty() ||
           ((floats->size() == 1 || may_be_list) && std::ranges::count(kFloats, name) > 0);
  }
  return std::holds_alternative<std::string>(value) == is_text;
}

Result<std::vector<InputSpec>> CheckInputs(const NodeInfo& node, std::string_view spec) {
  const auto words = Split(spec, ' ');
  const bool repeats = Has(spec, '*');
  std::vector<InputSpec> inputs;
  for (size_t index = 0; index < std::max(words.size(), node.inputs.size()); ++index) {
    const bool listed = index < words.size() || repeats;
    if (!listed && node.inputs[index] != kNone) {
      return Fail(ErrorCode::kUnsupported, "its input {} is not implemented", index);
    }
    const std::string_view word = listed ? words[std::min(index, words.size() - 1)] : "A?";
    HEARTH_REQUIRE(node.Input(index) != kNone || Has(word, '?'), "it lacks input {}", index);
    inputs.push_back({word[0], Has(word, '?'), Has(word, '$'), !Has(word, '~')});
  }
  return inputs;
}

bool Takes(char types, ElementType type) {
  if (type == kSequenceType) return types == 'S' || types == 'V';
  switch (types) {
    case 'S': return false;
    case 'N': return type != ElementType::kBool;
    case 'F': return IsFloat(type);
    case 'Z': return type != ElementType::kBool && !IsFloat(type);
    case 'B': return type == ElementType::kBool;
    case 'I': return type == ElementType::kInt32 || type == ElementType::kInt64;
    default: return true;
  }
}

}  // namespace

Status CheckAttributes(const NodeInfo& node, std::string_view spec) {
  if (spec == "*") return {};
  std::vector<std::string_view> names;
  for (const std::string_view word : Split(spec, ' ')) {
    const std::string_view name = names.emplace_back(word.substr(0, word.find_first_of("!=")));
    const auto given = node.attributes.find(name);
    HEARTH_REQUIRE(given != node.attributes.end() || !Has(word, '!'), "it lacks the attribute {}",
                   name);
    if (given == node.attributes.end()) continue;
    HEARTH_REQUIRE(HasItsKind(word, name, given->second), "its attribute {} has the wrong type",
                   name);
    if (!Has(word, '=')) continue;
    const auto choices = Split(word.substr(word.find('=') + 1), '|');
    if (std::count(choices.begin(), choices.end(), Spell(given->second)) == 0) {
      return Fail(ErrorCode::kUnsupported, "its attribute {} = {} is not implemented", name,
                  Spell(given->second));
    }
  }
  for (const auto& [name, value] : node.attributes) {
    const auto type =
        static_cast<ElementType>(name == "to" || name.ends_with("dtype") ? node.Int(name, 0) : 0);
    if (type != ElementType::kUndefined && BitsOf(type) == 0) {
      return Fail(ErrorCode::kUnsupported, "the type {} is not implemented", Name(type));
    }
    if (std::count(names.begin(), names.end(), name) > 0) continue;
    return Fail(ErrorCode::kUnsupported, "its attribute {} is not implemented", name);
  }
  return {};
}

Result<CheckedNode> CheckedNode::Of(const NodeInfo& node, const Operation& operation) {
  HEARTH_TRY(CheckAttributes(node, operation.spec->attributes));
  HEARTH_ASSIGN(auto inputs, CheckInputs(node, operation.spec->inputs));
  HEARTH_REQUIRE(!node.outputs.empty(), "it has no output");
  for (size_t index = operation.spec->outputs; index < node.outputs.size(); ++index) {
    if (node.outputs[index] == kNone) continue;
    return Fail(ErrorCode::kUnsupported, "its output {} is not implemented", index);
  }
  return CheckedNode(node, operation, std::move(inputs));
}

bool CheckedNode::IsSkipped(std::span<const Tensor> inputs) const {
  for (size_t index = 0; index < (node_.op == op::kMerge ? 1 : inputs.size()); ++index) {
    if (node_.inputs[index] != kNone && !inputs[index].present()) return true;
  }
  return false;
}

Status CheckedNode::CheckTypes(std::span<const Tensor> inputs) const {
  constexpr std::string_view kMustAgree = "TNFZ";
  std::array<ElementType, kMustAgree.size()> firsts{};
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ElementType type = inputs[index].type();
    const char types = inputs_[index].types;
    if (!inputs[index].present()) continue;
    if (!Takes(types, type) || (types == 'W') != (inputs[index].weights() != nullptr) ||
        (type == kSequenceType && inputs[index].sequence() == nullptr)) {
      return Fail(ErrorCode::kUnsupported, "its input {} cannot be {}", index, Name(type));
    }
    if (!Has(kMustAgree, types)) continue;
    ElementType& first = firsts[kMustAgree.find(types)];
    if (first == ElementType::kUndefined) first = type;
    if (HeldAs(first) != HeldAs(type)) {
      return Fail(ErrorCode::kUnsupported, "its inputs mix {} and {}", Name(first), Name(type));
    }
  }
  return {};
}

Result<std::vector<Tensor>> CheckedNode::Call(const OpContext& context,
                                              std::span<const Tensor> inputs,
                                              bool shapes_only) const {
  if (IsSkipped(inputs)) return std::vector<Tensor>(node_.outputs.size());
  HEARTH_TRY(CheckTypes(inputs));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].shape_only()) continue;
    if (inputs_[index].decides_shape) return std::vector<Tensor>();
    shapes_only = shapes_only || inputs_[index].reads_elements;
  }
  OpCall call(node_, context, inputs, shapes_only);
  HEARTH_TRY(operation_.run(call));
  return call.TakeOutputs();
}

}  // namespace hearth
