#include "converter/embedding.h"

#include <fmt/format.h>

#include <algorithm>

#include "converter/graph/sample_inputs.h"
#include "converter/json_file.h"
#include "converter/text/compile_text.h"
#include "engine/base/json.h"

namespace hearth {
namespace {

constexpr int kUsualMaxTokens = 512;

// Each by its flag in older files, and its name in newer ones.
constexpr std::tuple<std::string_view, std::string_view, Pooling> kPoolings[] = {
    {"pooling_mode_cls_token", "cls", Pooling::kFirst},
    {"pooling_mode_lasttoken", "lasttoken", Pooling::kLast},
    {"pooling_mode_max_tokens", "max", Pooling::kMax},
    {"pooling_mode_mean_tokens", "mean", Pooling::kMean}};

std::optional<std::vector<Role>> TextRoles(const Graph& graph) {
  std::vector<Role> roles;
  for (const ValueId id : graph.inputs) {
    const Role role = roles.emplace_back(RoleOf(graph, id));
    if (graph.values[id].shape != Shape(2, kOpenDimension) || role == Role::kNamed ||
        role == Role::kState)
      return std::nullopt;
  }
  return std::ranges::count(roles, Role::kTokens) == 1 ? std::optional(roles) : std::nullopt;
}

std::optional<EmbeddingInfo> FindOutput(const Graph& graph) {
  for (const std::string_view name :
       {"sentence_embedding", "token_embeddings", "last_hidden_state"}) {
    const auto index = std::ranges::find(graph.output_names, name) - graph.output_names.begin();
    if (index == std::ssize(graph.outputs)) continue;
    const Shape shape = graph.values[graph.outputs[index]].shape.value_or(Shape());
    const bool pooled = name == "sentence_embedding";
    if (shape.size() != (pooled ? 2 : 3) || shape.back() > kMaxDimension) continue;
    return EmbeddingInfo{.output = static_cast<int>(index),
                         .width = static_cast<int>(shape.back()),
                         .pooling = pooled ? Pooling::kInGraph : Pooling::kMean};
  }
  return std::nullopt;
}

Result<Pooling> ReadPooling(std::span<const Path> folders, const std::string& folder) {
  const std::string file = Path(folder).filename() / "config.json";
  HEARTH_ASSIGN(const nlohmann::json config, ReadJsonFile(folders, file.c_str()));
  std::vector<std::string> modes;
  for (const auto& entry : config.items()) {
    if (entry.key().starts_with("pooling_mode_") && entry.value() == true)
      modes.push_back(entry.key());
  }
  for (const auto& mode : Field(config, "pooling_mode")) {
    modes.push_back(mode.is_string() ? mode.get<std::string>() : mode.dump());
  }
  for (const auto& [flag, name, pooling] : kPoolings) {
    if (modes.size() == 1 && (modes[0] == flag || modes[0] == name)) return pooling;
  }
  if (modes.empty()) return Fail(ErrorCode::kNotFound, "{} is missing, or names no pooling", file);
  return Fail(ErrorCode::kUnsupported, "the pooling {} is not implemented",
              fmt::join(modes, " with "));
}

Status ReadModules(const Json& modules, std::span<const Path> folders, EmbeddingInfo& info) {
  for (const Json& module : modules) {
    const Json &type = Member(module, "type"), &path = Member(module, "path");
    const std::string name = type.is_string() ? type.get<std::string>() : "";
    if (name.ends_with("Normalize")) {
      info.normalizes = true;
    } else if (name.ends_with("Transformer") || info.pooling == Pooling::kInGraph) {
      continue;
    } else if (name.ends_with("Pooling") && path.is_string()) {
      HEARTH_ASSIGN(info.pooling, ReadPooling(folders, path));
    } else {
      return Fail(ErrorCode::kUnsupported,
                  "the module {} of modules.json is not implemented; optimum's export with "
                  "--library-name sentence_transformers puts it in the graph",
                  name);
    }
  }
  return {};
}

Result<int> ReadMaxTokens(std::span<const Path> folders) {
  std::optional<int> most;
  for (const auto& [file, key] : {std::pair("sentence_bert_config.json", "max_seq_length"),
                                  std::pair("tokenizer_config.json", "model_max_length"),
                                  std::pair("config.json", "max_position_embeddings")}) {
    HEARTH_ASSIGN(const nlohmann::json config, ReadJsonFile(folders, file));
    const nlohmann::json& length = Field(config, key);
    if (!length.is_number_unsigned() || length == 0 || length > kMaxContextLength) continue;
    most = std::min(most.value_or(kMaxContextLength), length.get<int>());
    if (std::string_view(key) == "max_seq_length") break;
  }
  return most.value_or(kUsualMaxTokens);
}

Result<Json> ReadModuleList(std::span<const Path> folders) {
  for (const Path& folder : folders) {
    const Result<std::string> text = ReadTextFile(folder / "modules.json");
    if (text) return ParseJson(*text, "modules.json");
    if (text.error().code != ErrorCode::kNotFound) return Failure(text.error());
  }
  return Json();
}

}  // namespace

Result<std::optional<EmbeddingInfo>> FindEmbedding(const Graph& graph,
                                                   std::span<const Path> folders,
                                                   std::span<Port> ports, Report& report) {
  std::optional<EmbeddingInfo> info = FindOutput(graph);
  const std::optional<std::vector<Role>> roles = info ? TextRoles(graph) : std::nullopt;
  if (!info || !roles) return std::nullopt;
  HEARTH_ASSIGN(const Json modules, ReadModuleList(folders));
  // Without the list, it may be meant only as a graph.
  const auto text = CompileText(folders);
  if (!text && !modules.is_null()) return Failure(text.error());
  if (!text || !*text) {
    report.warnings.push_back("the package runs on tensors, but does not embed text: " +
                              (text ? "there is no tokenizer.json" : text.error().message));
    return std::nullopt;
  }
  HEARTH_TRY(ReadModules(modules, folders, *info));
  HEARTH_ASSIGN(info->max_tokens, ReadMaxTokens(folders));
  if (modules.is_null() && info->pooling != Pooling::kInGraph) {
    info->normalizes = true;
    report.warnings.push_back(fmt::format(
        "there is no modules.json, so an embedding is the normalized mean of up to {} tokens; to "
        "match the original, copy its modules.json, pooling folder and sentence_bert_config.json",
        info->max_tokens));
  }
  for (const auto& [file, key] :
       {std::pair("sentence_bert_config.json", "do_lower_case"),
        std::pair("config_sentence_transformers.json", "default_prompt_name")}) {
    HEARTH_ASSIGN(const nlohmann::json config, ReadJsonFile(folders, file));
    if (Field(config, key).is_null() || Field(config, key) == false) continue;
    report.warnings.push_back(
        fmt::format("{} of {} is not applied; an app must do that to its texts", key, file));
  }
  for (size_t index = 0; index < ports.size(); ++index) ports[index].role = (*roles)[index];
  return info;
}

}  // namespace hearth
