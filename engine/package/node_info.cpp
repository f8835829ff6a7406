#include "engine/package/node_info.h"

namespace hearth {
namespace {

template <class T>
const T* Find(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

}  // namespace

bool NodeInfo::Has(std::string_view attribute) const { return attributes.contains(attribute); }

std::span<const int64_t> NodeInfo::Ints(std::string_view attribute) const {
  const auto* ints = Find<std::vector<int64_t>>(attributes, attribute);
  return ints != nullptr ? *ints : std::span<const int64_t>();
}

std::span<const float> NodeInfo::Floats(std::string_view attribute) const {
  const auto* floats = Find<std::vector<float>>(attributes, attribute);
  return floats != nullptr ? *floats : std::span<const float>();
}

int64_t NodeInfo::Int(std::string_view attribute, int64_t fallback) const {
  const auto ints = Ints(attribute);
  return ints.empty() ? fallback : ints[0];
}

float NodeInfo::Float(std::string_view attribute, float fallback) const {
  if (const auto floats = Floats(attribute); !floats.empty()) return floats[0];
  // onnx.helper writes alpha=2 as an integer.
  const auto ints = Ints(attribute);
  return ints.empty() ? fallback : static_cast<float>(ints[0]);
}

std::string_view NodeInfo::Text(std::string_view attribute, std::string_view fallback) const {
  const auto* text = Find<std::string>(attributes, attribute);
  return text != nullptr ? *text : fallback;
}

}  // namespace hearth
