#include "converter/adapter/base_products.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// Layers that a checkpoint has apart and an exporter joins, or the other way round.
const std::map<std::string, std::vector<std::string>> kJoinedLayers = {
    {"qkv_proj", {"q_proj", "k_proj", "v_proj"}}, {"gate_up_proj", {"gate_proj", "up_proj"}}};

// "model.layers.0.self_attn.q_proj.weight" and "/model/layers.0/attn/q_proj/MatMul_output_0" both
// give ".layers.0.attn.q_proj".
std::string ModuleKey(std::string name) {
  std::ranges::replace(name, '/', '.');
  std::istringstream words(name);
  std::string key;
  for (std::string word; std::getline(words, word, '.');) {
    if (word.starts_with("weight") || word.starts_with("MatMul") || word.starts_with("Gemm")) break;
    if (word.empty() || word == "model" || word == "language_model") continue;
    key += '.' + (word == "self_attn" ? "attn" : word);
  }
  return key;
}

int RowsOf(std::span<const ModulePart> parts) {
  return parts.empty() ? 0 : parts.back().first_row + parts.back().rows;
}

// The parts that have `count` outputs from `first` on, as those of a module of its own.
std::vector<ModulePart> SomeOutputs(std::span<const ModulePart> parts, int first, int count) {
  std::vector<ModulePart> some;
  for (const ModulePart& part : parts) {
    const int begin = std::max(first, part.first_row);
    const int end = std::min(first + count, part.first_row + part.rows);
    if (begin >= end) continue;
    some.push_back({begin - first, end - begin, part.value,
                    part.first_output + begin - part.first_row, part.columns, part.tensor});
  }
  return some;
}

// The first number in a key, or -1.
int LayerOf(const std::string& key) {
  for (size_t dot = key.find('.'); dot != std::string::npos; dot = key.find('.', dot + 1)) {
    if (int layer = 0; std::istringstream(key.substr(dot + 1)) >> layer) return layer;
  }
  return -1;
}

}  // namespace

BaseProducts::BaseProducts(const PackageDescription& base) {
  const GraphInfo& graph = base.graphs[0];
  for (const NodeInfo& node : graph.nodes) {
    for (size_t part = 0; node.op == op::kLinear && part < node.outputs.size(); ++part) {
      const int value = node.outputs[part];
      const int tensor = graph.values[node.inputs[part + 1]].tensor;
      const TensorInfo& matrix = base.tensors[tensor];
      std::set keys = {ModuleKey(matrix.name), ModuleKey(graph.values[value].name)};
      // A tied head has the name of the embeddings.
      if (node.outputs.size() == 1) keys.insert(ModuleKey(node.name));
      for (const std::string& key : keys) {
        modules_[key].push_back({std::clamp<int>(matrix.first_row, 0, kMaxDimension),
                                 static_cast<int>(matrix.shape[0]), value, 0,
                                 static_cast<int>(matrix.shape[1]), tensor});
      }
    }
  }
  for (auto& [key, parts] : modules_) std::ranges::sort(parts, {}, &ModulePart::first_row);
}

// Empty unless the parts have each output exactly once.
std::vector<ModulePart> BaseProducts::Whole(const std::string& key) const {
  const auto found = modules_.find(key);
  if (found == modules_.end()) return {};
  int next = 0;
  for (const ModulePart& part : found->second) {
    if (part.first_row != next) return {};
    next += part.rows;
  }
  return found->second;
}

std::vector<ModulePart> BaseProducts::Find(const std::string& key, int rows) const {
  std::vector<ModulePart> parts = Whole(key);
  if (!parts.empty()) return parts;
  const std::string layer = key.substr(0, key.rfind('.') + 1), own = key.substr(layer.size());
  for (const auto& [joined, members] : kJoinedLayers) {
    if (const auto member = std::ranges::find(members, own); member != members.end()) {
      // Each member after the first is as large as this one.
      const std::vector<ModulePart> all = Whole(layer + joined);
      const int from_end = static_cast<int>(members.end() - member) * rows;
      if (member != members.begin()) return SomeOutputs(all, RowsOf(all) - from_end, rows);
      return SomeOutputs(all, 0, rows);
    }
    if (own != joined) continue;
    for (const std::string& member : members) {
      const int before = RowsOf(parts);
      for (const ModulePart& part : Whole(layer + member))
        parts.emplace_back(part).first_row += before;
    }
  }
  return parts;
}

Result<std::vector<ModulePart>> BaseProducts::PartsOf(const LoraModule& module) const {
  const auto rows = static_cast<int>(std::min(module.up.shape[0], kMaxDimension));
  std::vector<ModulePart> parts = Find(ModuleKey(module.name), rows);
  HEARTH_REQUIRE(!parts.empty() && parts[0].first_row == 0, "it has no linear layer {}",
                 module.name);
  for (const ModulePart& part : parts) {
    HEARTH_REQUIRE(RowsOf(parts) == module.up.shape[0] && part.columns == module.down.shape[1],
                   "its {} is [{}, {}], and the adapter's is [{}, {}]", module.name, RowsOf(parts),
                   part.columns, module.up.shape[0], module.down.shape[1]);
  }
  return parts;
}

Status BaseProducts::CheckAllLayersCovered(std::span<const LoraModule> modules) const {
  std::set<std::string> keys;
  for (const LoraModule& module : modules) keys.insert(ModuleKey(module.name));
  int layers = 0;
  for (const auto& [key, parts] : modules_)
    layers = std::max(layers, std::min(LayerOf(key), static_cast<int>(modules_.size())) + 1);
  for (const LoraModule& module : modules) {
    const std::string key = ModuleKey(module.name);
    const std::string number = fmt::format(".{}.", LayerOf(key));
    const size_t place = key.find(number);
    for (int layer = 0; place != std::string::npos && layer < layers; ++layer) {
      const std::string other =
          std::string(key).replace(place, number.size(), fmt::format(".{}.", layer));
      HEARTH_REQUIRE(
          keys.contains(other) || Find(other, static_cast<int>(module.up.shape[0])).empty(),
          "it has {}, which the adapter would have too", other.substr(1));
    }
  }
  return {};
}

}  // namespace hearth
