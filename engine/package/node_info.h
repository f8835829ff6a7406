// A node of a graph, as the converter rewrites it and a package stores it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hearth {

// Stands for an omitted operand.
inline constexpr int kNone = -1;

// An integer or a float is a list of one.
using Attribute = std::variant<std::vector<int64_t>, std::vector<float>, std::string>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

inline Attribute IntAttribute(int64_t value) { return std::vector{value}; }
inline Attribute FloatAttribute(float value) { return std::vector{value}; }

struct NodeInfo {
  std::string name;
  std::string op;  // With its domain, if any: "com.microsoft.MatMulNBits".
  std::vector<int> inputs;
  std::vector<int> outputs;
  Attributes attributes;
  int opset = 1;  // Of its domain.

  int Input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  int Output(size_t index) const { return index < outputs.size() ? outputs[index] : kNone; }

  bool Has(std::string_view attribute) const;
  int64_t Int(std::string_view attribute, int64_t fallback) const;
  float Float(std::string_view attribute, float fallback) const;
  std::string_view Text(std::string_view attribute, std::string_view fallback) const;
  std::span<const int64_t> Ints(std::string_view attribute) const;
  std::span<const float> Floats(std::string_view attribute) const;
};

}  // namespace hearth
