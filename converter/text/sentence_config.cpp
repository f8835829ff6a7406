#include "converter/text/sentence_config.h"

#include <fmt/format.h>

#include <algorithm>

#include "converter/text/settings.h"

namespace hearth {
namespace {

using nlohmann::json;

// Each by its flag in older files, and its name in newer ones.
constexpr std::tuple<std::string_view, std::string_view, Pooling> kPoolings[] = {
    {"pooling_mode_cls_token", "cls", Pooling::kFirst},
    {"pooling_mode_lasttoken", "lasttoken", Pooling::kLast},
    {"pooling_mode_max_tokens", "max", Pooling::kMax},
    {"pooling_mode_mean_tokens", "mean", Pooling::kMean},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Pooling::kMeanSqrt},
    {"pooling_mode_weightedmean_tokens", "weightedmean", Pooling::kWeightedMean}};

// query_length, document_length and query_expansion do nothing in a plain `encode`.
constexpr Settings::Neutral kTransformer[] = {
    {"transformer_task", R"("feature-extraction")"},
    {"modality_config",
     R"({"text": {"method": "forward", "method_output_name": "last_hidden_state"}})"},
    {"module_output_name", R"("token_embeddings")"},
    {"tokenizer_name_or_path"}};

constexpr Settings::Neutral kNormalize[] = {{"module_input_name", R"("sentence_embedding")"},
                                            {"module_output_name", R"("sentence_embedding")"}};

constexpr Settings::Neutral kTextCall[] = {{"add_special_tokens", "true"}};

constexpr Settings::Neutral kModel[] = {{"model_type", R"("SentenceTransformer")"}};

constexpr Settings::Neutral kCrossTransformer[] = {
    {"transformer_task", R"("sequence-classification")"},
    {"modality_config", R"({"text": {"method": "forward", "method_output_name": "logits"}})"},
    {"module_output_name", R"("scores")"},
    {"tokenizer_name_or_path"}};

constexpr Settings::Neutral kCrossModel[] = {{"model_type", R"("CrossEncoder")"}};

Status RequireEmpty(const Settings& settings,
                    std::string_view remedy = "remove it to go on without it") {
  for (const auto& entry : settings.values().items()) {
    if (!entry.value().is_null()) return settings.NotImplemented(entry.key(), remedy);
  }
  return {};
}

// Reads the section under its older name if that is present, and else under its newer name.
Settings Arguments(const Settings& config, std::string_view older, std::string_view newer) {
  return config.Section(config[older].is_null() ? newer : older).Without({"trust_remote_code"});
}

std::optional<int> LengthOf(const json& length) {
  if (!length.is_number() || length < 1 || length > kMaxContextLength) return std::nullopt;
  return length.get<int>();
}

// The last part of the name of one of sentence-transformers' own classes, or else the whole name.
std::string ClassOf(const Json& module) {
  const Json& type = Field(module, "type");
  const std::string name = type.is_string() ? type.get<std::string>() : "";
  return name.starts_with("sentence_transformers.") ? name.substr(name.rfind('.') + 1) : name;
}

Path FolderOf(const Json& module) {
  const Json& path = Field(module, "path");
  return path.is_string() ? Path(path.get<std::string>()).filename() : Path();
}

class Reader {
 public:
  Reader(std::span<const Path> folders, std::optional<Pooling> known)
      : folders_(folders), known_(known) {}

  Result<SentenceConfig> Read() && {
    out_.pooling = known_;
    HEARTH_TRY(ReadModules());
    HEARTH_TRY(ReadTransformer(kTransformer));
    HEARTH_TRY(ReadModel(kModel));
    return std::move(out_);
  }

  Result<SentenceConfig> ReadCrossEncoder() && {
    HEARTH_TRY(ReadModules());
    HEARTH_REQUIRE(!out_.pooling && !out_.normalizes,
                   "modules.json is that of a model that embeds");
    HEARTH_TRY(ReadTransformer(kCrossTransformer));
    if (!out_.max_tokens) HEARTH_TRY(TakeModelsLength());
    HEARTH_TRY(ReadModel(kCrossModel));
    HEARTH_TRY(ReadActivation());
    return std::move(out_);
  }

 private:
  Status ReadModules() {
    for (const Path& folder : folders_) {
      const Result<std::string> text = ReadTextFile(folder / "modules.json");
      if (!text && text.error().code == ErrorCode::kNotFound) continue;
      if (!text) return Failure(text.error());
      HEARTH_ASSIGN(const Json modules, ParseJson(*text, "modules.json"));
      out_.has_modules = true;
      for (const Json& module : modules) HEARTH_TRY(ReadModule(ClassOf(module), FolderOf(module)));
      break;
    }
    return {};
  }

  Status ReadModule(const std::string& name, const Path& folder) {
    const std::string file = folder / "config.json";
    if (name == "Transformer") {
      transformer_folder_ = folder;
    } else if (name == "Pooling") {
      // A Normalize before it had no vector to work on.
      out_.normalizes = false;
      return ReadPooling(file);
    } else if (name == "Normalize") {
      HEARTH_ASSIGN(const Settings config, Settings::Read(folders_, file));
      out_.normalizes = true;
      return config.RequireNeutral(kNormalize);
    } else if (known_ == Pooling::kInGraph) {
      out_.normalizes = false;
    } else if (name != "Dropout") {
      return Fail(ErrorCode::kUnsupported,
                  "the module {} of modules.json is not implemented; optimum's export with "
                  "--library-name sentence_transformers puts it in the graph",
                  name);
    }
    return {};
  }

  Status ReadPooling(const std::string& file) {
    HEARTH_ASSIGN(const Settings config, Settings::Read(folders_, file));
    HEARTH_ASSIGN(out_.pools_prompt, config.Flag("include_prompt", true));
    if (known_) return {};
    std::vector<std::string> modes;
    for (const json& mode : config["pooling_mode"])
      modes.push_back(mode.is_string() ? mode.get<std::string>() : mode.dump());
    for (const auto& entry : config.values().items()) {
      if (config["pooling_mode"].is_null() && entry.key().starts_with("pooling_mode_") &&
          entry.value() == true) {
        modes.push_back(entry.key());
      }
    }
    for (const auto& [flag, name, pooling] : kPoolings) {
      if (modes.size() == 1 && (modes[0] == flag || modes[0] == name)) out_.pooling = pooling;
    }
    if (out_.pooling) return {};
    if (modes.empty())
      return Fail(ErrorCode::kNotFound, "{} is missing, or names no pooling; pass --pooling", file);
    return Fail(ErrorCode::kUnsupported,
                "the pooling {} is not implemented; pass --pooling to take one alone",
                fmt::join(modes, " with "));
  }

  Result<Settings> FindTransformerConfig() const {
    for (const char* family :
         {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
      HEARTH_ASSIGN(Settings config,
                    Settings::Read(folders_, transformer_folder_ /
                                                 fmt::format("sentence_{}_config.json", family)));
      if (!config.values().empty()) return config;
    }
    return Settings();
  }

  Status ReadTransformer(std::span<const Settings::Neutral> neutral) {
    HEARTH_ASSIGN(const Settings config, FindTransformerConfig());
    HEARTH_TRY(config.RequireNeutral(neutral));
    constexpr std::string_view kRemedy = "remove it if the graph was exported with it";
    HEARTH_TRY(RequireEmpty(
        Arguments(config, "config_args", "config_kwargs").Without({"use_cache"}), kRemedy));
    // These say how PyTorch is to compute, and not what.
    HEARTH_TRY(
        RequireEmpty(Arguments(config, "model_args", "model_kwargs")
                         .Without({"add_pooling_layer", "attn_implementation", "device_map",
                                   "dtype", "low_cpu_mem_usage", "torch_dtype", "use_safetensors"}),
                     kRemedy));
    const Settings tokenizer = Arguments(config, "tokenizer_args", "processor_kwargs");
    if (tokenizer.values().is_object()) out_.tokenizer.config_json = tokenizer.values().dump();
    HEARTH_ASSIGN(out_.tokenizer.lowercase, config.Flag("do_lower_case", false));
    HEARTH_TRY(TakeLength(config, "max_seq_length"));
    HEARTH_TRY(TakeLength(tokenizer, "model_max_length"));
    for (const char* section : {"text", "common"}) {
      HEARTH_TRY(ReadCall(config.Section("processing_kwargs").Section(section)));
    }
    return out_.max_tokens || !out_.has_modules ? Status() : TakeModelsLength();
  }

  // The arguments with which the tokenizer is called.
  Status ReadCall(const Settings& call) {
    const json& cuts = call["truncation"];
    if (!cuts.is_null() && cuts != true && cuts != "longest_first")
      return call.NotImplemented("truncation");
    HEARTH_TRY(call.RequireNeutral(kTextCall));
    HEARTH_TRY(TakeLength(call, "max_length"));
    return RequireEmpty(call.Without({"add_special_tokens", "max_length", "pad_to_multiple_of",
                                      "padding", "return_tensors", "truncation"}));
  }

  Status TakeLength(const Settings& settings, std::string_view key) {
    if (settings[key].is_null()) return {};
    out_.max_tokens = LengthOf(settings[key]);
    if (out_.max_tokens) return {};
    return settings.Invalid(key, fmt::format("from 1 to {}", kMaxContextLength));
  }

  // Where its own files state no length, sentence-transformers takes the least of these, and
  // without any, cuts nothing.
  Status TakeModelsLength() {
    HEARTH_ASSIGN(const json tokenizer, ReadJsonFile(folders_, "tokenizer_config.json"));
    HEARTH_ASSIGN(const json model, ReadJsonFile(folders_, "config.json"));
    int most = kMaxContextLength;
    const char* key = tokenizer.contains("model_max_length") ? "model_max_length" : "max_len";
    for (const json* stated : {&Field(tokenizer, key), &Field(model, "max_position_embeddings"),
                               &Field(model, "n_positions")}) {
      most = std::min(most, LengthOf(*stated).value_or(most));
    }
    out_.max_tokens = most;
    return {};
  }

  Status ReadModel(std::span<const Settings::Neutral> neutral) {
    HEARTH_ASSIGN(const Settings config,
                  Settings::Read(folders_, "config_sentence_transformers.json"));
    HEARTH_TRY(config.RequireNeutral(neutral));
    HEARTH_ASSIGN(out_.truncate_dim, config.Count("truncate_dim", 0));
    // Every model has these two, even if they are empty.
    out_.prompts = {{"query", ""}, {"document", ""}};
    const Settings prompts = config.Section("prompts");
    if (!prompts.values().is_null() && !prompts.values().is_object())
      return config.Invalid("prompts", "an object");
    for (const auto& entry : prompts.values().items()) {
      HEARTH_ASSIGN(out_.prompts[entry.key()], prompts.Text(entry.key(), ""));
    }
    HEARTH_ASSIGN(const std::string name, config.Text("default_prompt_name", ""));
    if (!name.empty()) {
      if (!out_.prompts.contains(name))
        return config.Invalid("default_prompt_name", "one of its prompts");
      out_.prompt = out_.prompts[name];
    }
    std::string& document = out_.prompts["document"];
    for (const char* other : {"passage", "corpus"}) {
      if (document.empty() && out_.prompts.contains(other)) document = out_.prompts[other];
    }
    return {};
  }

  // Each major version of the library has kept it in another place.
  Status ReadActivation() {
    HEARTH_ASSIGN(const Settings own,
                  Settings::Read(folders_, "config_sentence_transformers.json"));
    HEARTH_ASSIGN(const Settings model, Settings::Read(folders_, "config.json"));
    const std::pair<Settings, std::string_view> places[] = {
        {own, "activation_fn"},
        {model.Section("sentence_transformers"), "activation_fn"},
        {model, "sbert_ce_default_activation_function"}};
    out_.pooling = Pooling::kSigmoidScore;
    for (const auto& [settings, key] : places) {
      HEARTH_ASSIGN(const std::string name, settings.Text(key, ""));
      if (name.empty()) continue;
      if (name.ends_with(".Identity")) out_.pooling = Pooling::kScore;
      if (name.ends_with(".Identity") || name.ends_with(".Sigmoid")) break;
      return settings.NotImplemented(key, "Hearth has Identity and Sigmoid");
    }
    return {};
  }

  const std::span<const Path> folders_;
  const std::optional<Pooling> known_;
  Path transformer_folder_;
  SentenceConfig out_;
};

}  // namespace

Result<SentenceConfig> ReadSentenceConfig(std::span<const Path> folders,
                                          std::optional<Pooling> known) {
  return Reader(folders, known).Read();
}

Result<SentenceConfig> ReadCrossEncoderConfig(std::span<const Path> folders) {
  return Reader(folders, std::nullopt).ReadCrossEncoder();
}

}  // namespace hearth
