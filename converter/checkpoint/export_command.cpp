#include "converter/checkpoint/export_command.h"

#include <fmt/format.h>

#include <algorithm>

#include "converter/text/tokenizer_choice.h"

namespace hearth::checkpoint {
namespace {

// In each command, `{0}` is the checkpoint, and the export goes to the folder "export".
constexpr std::string_view kGenai =
    "pip install onnxruntime-genai onnx onnx-ir torch {1} && python -m "
    "onnxruntime_genai.models.builder -m {0} -o export -p fp32 -e cpu --extra_options "
    "exclude_embeds=false";
constexpr std::string_view kMobius =
    "pip install mobius-onnx torch {1} && mobius build --model {0} export";
// Of a model that also reads images, this exports only the text model.
constexpr std::string_view kTransformers =
    "pip install onnxruntime onnxscript torch {1} && python -c 'import sys, transformers as t, "
    "transformers.exporters as e; k = t.AutoTokenizer.from_pretrained(sys.argv[1]); "
    "m = t.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=\"float32\", "
    "config=t.AutoConfig.from_pretrained(sys.argv[1]).get_text_config(), "
    "key_mapping={{\"^model.language_model\": \"model\"}}); "
    "e.OnnxExporter().export_for_generation(m, dict(k(\"One two three\", return_tensors=\"pt\")), "
    "e.OnnxConfig(dynamic=True), multi_token_decode=True).save_pretrained(\"export\"); "
    "k.save_pretrained(\"export\")' {0}";

struct Exporter {
  std::string_view model_types;
  std::string_view command;
  std::string_view transformers = "transformers";  // The requirement, as `{1}`.
};

// Every other type goes to optimum, which needs transformers 4 and has no hybrids.
constexpr Exporter kExporters[] = {
    {"gpt_oss lfm2_moe qwen3_5_moe qwen3_vl", kGenai},
    {"bamba granitemoehybrid nemotron_h zamba2", kMobius, "'transformers==5.12.*'"},
    {"jamba mamba2 ministral3 qwen3_next", kMobius},
    {"falcon_h1 gemma3n gemma3n_text gemma4 gemma4_text olmo3", kTransformers}};

// By the end of the saved class's name. optimum finds the task itself only for a model on the hub.
constexpr std::pair<std::string_view, std::string_view> kOptimumTasks[] = {
    {"CausalLM", "text-generation-with-past"},
    {"LMHeadModel", "text-generation-with-past"},
    {"WhisperForConditionalGeneration", "automatic-speech-recognition-with-past"},
    {"BartForConditionalGeneration", "text2text-generation"},
    {"T5ForConditionalGeneration", "text2text-generation"},
    {"ImageClassification", "image-classification"},
    {"SequenceClassification", "text-classification"},
    {"TokenClassification", "token-classification"},
    {"QuestionAnswering", "question-answering"},
    {"MultipleChoice", "multiple-choice"},
    {"MaskedLM", "feature-extraction"},
    {"Model", "feature-extraction"}};

std::string ShellWord(const std::string& text) {
  if (text.find_first_of(" \t\n!\"#$&'()*;<>?[\\]`{|}~") == std::string::npos) return text;
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string ExporterCommand(std::string_view model_type, const Settings& config,
                            const std::string& source) {
  const auto fill = [&](const Exporter& exporter) {
    return fmt::format(fmt::runtime(exporter.command), source, exporter.transformers);
  };
  // mobius exports this family only with experts, and the builder only without Mamba layers.
  if (model_type == "granitemoehybrid" && config["num_local_experts"] == 0) {
    const nlohmann::json& types = config["layer_types"];
    const bool only_attends =
        !types.empty() && std::all_of(types.begin(), types.end(), [](const nlohmann::json& type) {
          return type == "attention" || type == "full_attention";
        });
    return fill({.command = only_attends ? kGenai : kTransformers});
  }
  for (const Exporter& exporter : kExporters) {
    if (HasWord(exporter.model_types, model_type)) return fill(exporter);
  }
  const auto* task = std::ranges::find_if(
      kOptimumTasks, [&](const auto& each) { return SavedClass(config).ends_with(each.first); });
  return fmt::format(
      "pip install 'optimum-onnx[onnxruntime]' accelerate && optimum-cli export onnx -m {} "
      "{}export",
      source, task != std::end(kOptimumTasks) ? fmt::format("--task {} ", task->second) : "");
}

}  // namespace

std::string SavedClass(const Settings& config) {
  const nlohmann::json& classes = config["architectures"];
  const bool is_named = classes.is_array() && !classes.empty() && classes[0].is_string();
  return is_named ? classes[0].get<std::string>() : "";
}

std::string ExportAdvice(std::string_view model_type, const Settings& config,
                         const std::string& folder) {
  if (HasWord("falcon_mamba mamba", model_type))
    return "no exporter is known to write this model with an open length";
  return fmt::format("export the model to ONNX first: {} && hearth-convert export -o model.hearth",
                     ExporterCommand(model_type, config, ShellWord(folder)));
}

}  // namespace hearth::checkpoint
