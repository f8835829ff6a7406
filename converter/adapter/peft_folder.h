// Reads a LoRA adapter as PEFT saves it: adapter_config.json and adapter_model.safetensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/graph/constant.h"
#include "engine/base/file.h"

namespace hearth {

// Adds `scale * up * down` to the weights of one linear layer.
struct LoraModule {
  std::string name;  // As the base model has it: "model.layers.0.self_attn.q_proj".
  Constant down;     // [rank, inputs]
  Constant up;       // [outputs, rank]
  float scale = 1;
  // PEFT saves the base's own weights beside an adapted output head.
  std::optional<Constant> base_weights;
};

struct PeftAdapter {
  std::vector<LoraModule> modules;
  std::string trained_for;  // The base's name in the configuration. May be empty.
  // Whether the configuration selects modules by their last names only, and so in every layer.
  bool covers_all_layers = false;
  std::vector<Path> files;
};

bool IsPeftFolder(const Path& folder);

// Refuses, by name, each option and each tensor that plain LoRA does not have.
Result<PeftAdapter> ReadPeftFolder(const Path& folder);

}  // namespace hearth
