#include "converter/adapter/peft_folder.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "converter/files/json_file.h"
#include "converter/onnx/safetensors.h"
#include "engine/fused/plan/adapter.h"
#include "engine/text/regex.h"

namespace hearth {
namespace {

constexpr char kPeftConfig[] = "adapter_config.json";
constexpr char kPeftWeights[] = "adapter_model.safetensors";

// The keys that are applied, and those that change nothing once the adapter is trained. The tensors
// themselves show which modules were chosen. Any other key must be null, false or empty.
constexpr std::string_view kHarmlessPeftKeys[] = {"alpha_pattern",
                                                  "auto_mapping",
                                                  "base_model_name_or_path",
                                                  "bias",
                                                  "eva_config",
                                                  "exclude_modules",
                                                  "fan_in_fan_out",
                                                  "inference_mode",
                                                  "init_lora_weights",
                                                  "layers_pattern",
                                                  "layers_to_transform",
                                                  "lora_alpha",
                                                  "lora_dropout",
                                                  "megatron_core",
                                                  "peft_type",
                                                  "peft_version",
                                                  "qalora_group_size",
                                                  "r",
                                                  "rank_pattern",
                                                  "revision",
                                                  "runtime_config",
                                                  "target_modules",
                                                  "task_type",
                                                  "use_rslora"};

// In PEFT's own defaults, an option that is off is one of these.
bool IsOff(const nlohmann::json& value) { return value.empty() || value == false; }

nlohmann::json ValueOr(const nlohmann::json& config, const char* key,
                       const nlohmann::json& fallback) {
  return config.contains(key) && !config[key].is_null() ? config[key] : fallback;
}

Failure RefuseOption(std::string_view key, const nlohmann::json& value) {
  return Fail(ErrorCode::kUnsupported,
              "{}: {} = {:.80} is not implemented; merge the adapter into its base with PEFT's "
              "merge_and_unload, and convert that",
              kPeftConfig, key,
              value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

Status CheckPeftOptions(const nlohmann::json& config) {
  // The other ways to start training, such as PiSSA's, also change the base's weights.
  const std::pair<const char*, nlohmann::json> choices[] = {
      {"peft_type", nlohmann::json::array({"LORA"})},
      {"task_type", nlohmann::json::array({"CAUSAL_LM"})},
      {"bias", nlohmann::json::array({"none"})},
      {"use_rslora", nlohmann::json::array({false, true})},
      {"init_lora_weights", nlohmann::json::array({true, false, "gaussian", "eva", "orthogonal"})}};
  for (const auto& [key, allowed] : choices) {
    const nlohmann::json value = ValueOr(config, key, allowed[0]);
    if (std::count(allowed.begin(), allowed.end(), value) == 0) return RefuseOption(key, value);
  }
  for (const auto& [key, value] : config.items()) {
    if (!IsOff(value) && std::ranges::count(kHarmlessPeftKeys, key) == 0)
      return RefuseOption(key, value);
  }
  return {};
}

// A number for all modules, with exceptions for those whose names end in a regular expression.
class ModuleSetting {
 public:
  static Result<ModuleSetting> Read(const nlohmann::json& config, const char* key,
                                    const char* pattern_key) {
    constexpr int kPeftDefault = 8;
    constexpr size_t kMostPatterns = 4096;
    const nlohmann::json usual = ValueOr(config, key, kPeftDefault);
    const nlohmann::json patterns = ValueOr(config, pattern_key, nlohmann::json::object());
    HEARTH_REQUIRE(usual.is_number() && patterns.is_object() && patterns.size() <= kMostPatterns &&
                       std::all_of(patterns.begin(), patterns.end(),
                                   [](const nlohmann::json& each) { return each.is_number(); }),
                   "{}: {} must be a number, and {} must map up to {} names to numbers",
                   kPeftConfig, key, pattern_key, kMostPatterns);
    ModuleSetting setting;
    setting.pattern_key_ = pattern_key;
    setting.usual_ = usual;
    for (const auto& [pattern, number] : patterns.items()) {
      Result<Regex> regex = Regex::Compile(fmt::format(R"(\A(.*\.)?({})\z)", pattern));
      if (!regex) return InContext(fmt::format("{}: {}", kPeftConfig, pattern_key), regex.error());
      setting.exceptions_.emplace_back(std::move(*regex), number);
    }
    return setting;
  }

  Result<double> Of(const std::string& module) const {
    std::optional<double> found;
    for (const auto& [regex, exception] : exceptions_) {
      HEARTH_TRY(regex.ForEachMatch(module, [&, number = exception](size_t, size_t) -> Status {
        // PEFT takes the first in an order that saving the file does not keep.
        HEARTH_REQUIRE(found.value_or(number) == number, "{}: {} gives {} two values", kPeftConfig,
                       pattern_key_, module);
        found = number;
        return {};
      }));
    }
    return found.value_or(usual_);
  }

 private:
  std::string_view pattern_key_;
  double usual_ = 0;
  std::vector<std::pair<Regex, double>> exceptions_;
};

Result<std::vector<LoraModule>> PairTensors(const NamedTensors& tensors) {
  constexpr std::string_view kPrefix = "base_model.model.";
  constexpr std::string_view kDown = ".lora_A.weight", kUp = ".lora_B.weight";
  constexpr std::string_view kBase = ".base_layer.weight";
  std::vector<LoraModule> modules;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kBase) &&
        tensors.contains(name.substr(0, name.size() - kBase.size()) + std::string(kDown)))
      continue;
    const bool is_down = name.ends_with(kDown);
    if ((!is_down && !name.ends_with(kUp)) || tensor.shape.size() != 2 ||
        HeldAs(tensor.type) != ElementType::kFloat32) {
      return Fail(
          ErrorCode::kUnsupported,
          "{} has {}, which is not implemented: only lora_A and lora_B of linear layers are",
          kPeftWeights, name);
    }
    std::string module = name.substr(0, name.size() - kDown.size());
    const auto partner = tensors.find(module + std::string(is_down ? kUp : kDown));
    HEARTH_REQUIRE(partner != tensors.end(), "{} has {}, but not its other half", kPeftWeights,
                   name);
    if (!is_down) continue;
    const auto base = tensors.find(module + std::string(kBase));
    if (module.starts_with(kPrefix)) module.erase(0, kPrefix.size());
    modules.push_back({std::move(module), tensor, partner->second});
    if (base != tensors.end()) modules.back().base_weights = base->second;
  }
  HEARTH_REQUIRE(!modules.empty(), "{} has no tensors", kPeftWeights);
  return modules;
}

bool CoversAllLayers(const nlohmann::json& config) {
  const nlohmann::json targets = ValueOr(config, "target_modules", nullptr);
  const auto is_last_name = [](const nlohmann::json& target) {
    return target.is_string() && target.get<std::string>().find('.') == std::string::npos;
  };
  return targets.is_array() && std::all_of(targets.begin(), targets.end(), is_last_name) &&
         ValueOr(config, "layers_to_transform", nullptr).is_null() &&
         IsOff(ValueOr(config, "exclude_modules", nullptr));
}

}  // namespace

bool IsPeftFolder(const Path& folder) {
  std::error_code ignored;
  return exists(folder / kPeftConfig, ignored);
}

Result<PeftAdapter> ReadPeftFolder(const Path& folder) {
  HEARTH_ASSIGN(const nlohmann::json config, ReadJsonFile({&folder, 1}, kPeftConfig));
  HEARTH_REQUIRE(config.is_object(), "{} is not an adapter's folder: it has no {}", folder.string(),
                 kPeftConfig);
  HEARTH_TRY(CheckPeftOptions(config));
  HEARTH_ASSIGN(const ModuleSetting ranks, ModuleSetting::Read(config, "r", "rank_pattern"));
  HEARTH_ASSIGN(const ModuleSetting alphas,
                ModuleSetting::Read(config, "lora_alpha", "alpha_pattern"));
  std::error_code ignored;
  HEARTH_REQUIRE(exists(folder / kPeftWeights, ignored),
                 "{} has no {}; a .bin file is a Python pickle, so save the adapter again with "
                 "safe_serialization=True",
                 folder.string(), kPeftWeights);

  PeftAdapter adapter{.covers_all_layers = CoversAllLayers(config),
                      .files = {folder / kPeftConfig, folder / kPeftWeights}};
  if (const nlohmann::json name = ValueOr(config, "base_model_name_or_path", ""); name.is_string())
    adapter.trained_for = name;
  HEARTH_ASSIGN(adapter.modules, OpenSafetensors(folder / kPeftWeights).and_then(PairTensors));
  for (LoraModule& module : adapter.modules) {
    HEARTH_ASSIGN(const double rank, ranks.Of(module.name));
    HEARTH_ASSIGN(const double alpha, alphas.Of(module.name));
    HEARTH_REQUIRE(rank == static_cast<double>(module.down.shape[0]) &&
                       module.up.shape[1] == module.down.shape[0],
                   "{} gives {} the rank {}, but its tensors are {} and {}", kPeftConfig,
                   module.name, rank, Describe(module.down.shape), Describe(module.up.shape));
    HEARTH_REQUIRE(rank >= 1 && rank <= kMaxAdapterRank,
                   "the rank of {} is {}, and must be from 1 to {}", module.name, rank,
                   kMaxAdapterRank);
    const bool is_stabilized = ValueOr(config, "use_rslora", false) == true;
    module.scale = static_cast<float>(alpha / (is_stabilized ? std::sqrt(rank) : rank));
  }
  return adapter;
}

}  // namespace hearth
