// Finds the products of a base package that an adapter's module stands for. Only names tell: those
// of a checkpoint's weights, or those that an exporter made from them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "converter/adapter/peft_folder.h"
#include "engine/package/description.h"

namespace hearth {

// Some consecutive outputs of a module, and where the base computes them.
struct ModulePart {
  int first_row;  // Among the module's outputs.
  int rows;
  int value;         // The product, in the base's graph.
  int first_output;  // Among that product's outputs.
  int columns;
  int tensor;  // That product's matrix.
};

class BaseProducts {
 public:
  // `base` is a fused decoder.
  explicit BaseProducts(const PackageDescription& base);

  // The parts cover the module's outputs in order. Fails if the base lacks the module, or has it in
  // another size.
  Result<std::vector<ModulePart>> PartsOf(const LoraModule& module) const;

  // Fails if the base has a layer with one of these modules, and they leave it out.
  Status CheckAllLayersCovered(std::span<const LoraModule> modules) const;

 private:
  std::vector<ModulePart> Whole(const std::string& key) const;
  std::vector<ModulePart> Find(const std::string& key, int rows) const;

  std::map<std::string, std::vector<ModulePart>> modules_;
};

}  // namespace hearth
