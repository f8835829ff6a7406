// What a package holds besides its weights, as plain data. package.fbs is its stored form.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/base/element_type.h"
#include "engine/base/file.h"
#include "engine/kernels/kv_layout.h"
#include "engine/kernels/weights.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

// Dimensions that are known only in a step.
inline constexpr int64_t kAllRows = -1;
inline constexpr int64_t kSampledRows = -2;

inline constexpr int kNone = -1;

// Several times the largest vocabulary, and small enough that index arithmetic fits an int.
inline constexpr int64_t kMaxDimension = 1 << 24;
inline constexpr int kMaxContextLength = 1 << 24;
inline constexpr size_t kMaxOperands = 64;
inline constexpr size_t kMaxNameBytes = 256;

// An integer or a float is a list of one.
using Attribute = std::variant<std::vector<int64_t>, std::vector<float>, std::string>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct TensorInfo {
  std::string name;
  ElementType type = ElementType::kFloat32;
  Shape shape;
  bool panels = false;                       // A matrix in one of the kernels' layouts.
  std::optional<QuantizedFormat> quantized;  // Only in panels.
  uint64_t offset = 0;

  // Of a matrix in panels, which are at `data`.
  Weights AsWeights(const std::byte* data) const {
    Weights weights{static_cast<int>(shape[0]), static_cast<int>(shape[1])};
    if (quantized) {
      weights.quantized = {{*quantized, weights.rows, weights.columns}, data};
    } else {
      weights.floats = reinterpret_cast<const float*>(data);
    }
    return weights;
  }

  uint64_t bytes() const {
    if (!panels) return *StorageBytes(type, shape);
    const Weights weights = AsWeights(nullptr);
    return quantized ? weights.quantized->layout.bytes() : weights.float_bytes();
  }
};

struct ValueInfo {
  ElementType type = ElementType::kFloat32;
  Shape shape;
  int tensor = kNone;
};

struct NodeInfo {
  std::string name;
  std::string op;
  std::vector<int> inputs;
  std::vector<int> outputs;
  Attributes attributes;
};

enum class Role : uint8_t { kTokens, kLogits };

// A graph whose values have a row for each token of a step.
struct GraphInfo {
  std::string name;
  std::vector<ValueInfo> values;
  std::vector<NodeInfo> nodes;
  std::map<Role, int> inputs;
  std::map<Role, int> outputs;
};

struct GenerationInfo {
  int context_length = 0;
  KvType kv_type = KvType::kF16;
  GenerationDefaults defaults;
};

struct PackageDescription {
  std::vector<GraphInfo> graphs;
  std::vector<TensorInfo> tensors;
  std::optional<GenerationInfo> generation;
  Bytes text;  // Not owned.
};

}  // namespace hearth
