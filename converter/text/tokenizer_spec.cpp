#include "converter/text/tokenizer_spec.h"

#include <algorithm>
#include <string_view>
#include <system_error>

#include "converter/text/named_tokens.h"
#include "converter/text/tokenizer_class.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"

namespace hearth {
namespace {

std::optional<Path> FindFile(std::span<const Path> folders, std::string_view name) {
  for (const Path& folder : folders) {
    std::error_code ignored;
    // A dangling link counts, so that it is reported rather than passed over.
    if (exists(symlink_status(folder / name, ignored))) return folder / name;
  }
  return std::nullopt;
}

Status ReadVocabulary(const TokenizerJson& model, BpeSpec& bpe) {
  if (const TokenizerJson& unknown = Field(model, "unk_token"); !unknown.is_null()) {
    bpe.unknown_token = unknown.get<std::string>();
  }
  for (const auto& [token, id] : model.at("vocab").get_ref<const TokenizerJson::object_t&>()) {
    HEARTH_ASSIGN(bpe.vocabulary[token], ReadTokenId(id));
  }
  return {};
}

Status ReadWordPiece(const TokenizerJson& model, BpeSpec& bpe) {
  bpe.piece_prefix = model.at("continuing_subword_prefix").get<std::string>();
  const TokenizerJson& longest = model.at("max_input_chars_per_word");
  if (!longest.is_number_unsigned()) {
    return Fail(ErrorCode::kBadFile, "max_input_chars_per_word is {:.40}, not a whole number",
                longest.dump());
  }
  if (longest.get<uint64_t>() > kMaxWordPieceLength) {
    return Fail(ErrorCode::kUnsupported, "max_input_chars_per_word is {}; the limit is {}",
                longest.dump(), kMaxWordPieceLength);
  }
  longest.get_to(bpe.longest_word);
  return ReadVocabulary(model, bpe);
}

Status ReadUnigram(const TokenizerJson& model, BpeSpec& bpe) {
  const auto& pieces = model.at("vocab").get_ref<const TokenizerJson::array_t&>();
  if (pieces.size() > kMaxTokens) {
    return Fail(ErrorCode::kResourceExhausted, "there are {} pieces; the limit is {}",
                pieces.size(), kMaxTokens);
  }
  for (const TokenizerJson& piece : pieces) {
    const auto& spelling = piece.at(0).get_ref<const std::string&>();
    if (spelling.size() > kMaxUnigramPieceBytes) {
      return Fail(ErrorCode::kResourceExhausted, "piece {} is longer than the limit of {} bytes",
                  bpe.scores.size(), kMaxUnigramPieceBytes);
    }
    bpe.vocabulary[spelling] = static_cast<TokenId>(bpe.scores.size());
    bpe.scores.push_back(piece.at(1).get<double>());
  }
  if (Field(model, "unk_id").is_null())
    return Fail(ErrorCode::kUnsupported, "a Unigram model without an unk_id is not implemented");
  HEARTH_ASSIGN(const TokenId unknown, ReadTokenId(model.at("unk_id")));
  if (unknown >= std::ssize(pieces))
    return Fail(ErrorCode::kBadFile, "the unk_id {} is not in the vocabulary", unknown);
  bpe.unknown_token = pieces[unknown].at(0).get<std::string>();
  bpe.byte_fallback = Flag(model, "byte_fallback");
  return {};
}

Status ReadModel(const TokenizerJson& model, BpeSpec& bpe) {
  const std::string type = model.value("type", KindOfModel(model));
  if (type == "WordPiece") return ReadWordPiece(model, bpe);
  if (type == "Unigram") return ReadUnigram(model, bpe);
  if (type != "BPE") {
    return Fail(ErrorCode::kUnsupported, "the tokenizer model {} is not implemented", type);
  }
  if (const TokenizerJson& dropout = Field(model, "dropout"); !dropout.is_null() && dropout != 0)
    return Fail(ErrorCode::kUnsupported, "the BPE option dropout is not implemented");
  const auto affix = [&](const char* key) {
    return Field(model, key).is_null() ? "" : model.at(key).get<std::string>();
  };
  bpe.continuing_prefix = affix("continuing_subword_prefix");
  bpe.end_suffix = affix("end_of_word_suffix");
  bpe.byte_fallback = Flag(model, "byte_fallback");
  if (bpe.byte_fallback && bpe.has_affixes()) {
    return Fail(ErrorCode::kUnsupported,
                "byte_fallback with a subword prefix or suffix is not implemented");
  }
  bpe.fuse_unknown = Flag(model, "fuse_unk");
  bpe.ignore_merges = Flag(model, "ignore_merges");
  HEARTH_TRY(ReadVocabulary(model, bpe));
  for (const TokenizerJson& merge : model.at("merges")) {
    if (merge.is_array()) {
      bpe.merges.emplace_back(merge.at(0).get<std::string>(), merge.at(1).get<std::string>());
      continue;
    }
    const auto& pair = merge.get_ref<const std::string&>();
    if (pair.starts_with("#version")) continue;
    if (std::ranges::count(pair, ' ') != 1) {
      return Fail(ErrorCode::kBadFile, "the merge \"{}\" is not two tokens", pair);
    }
    bpe.merges.emplace_back(pair.substr(0, pair.find(' ')), pair.substr(pair.find(' ') + 1));
  }
  return {};
}

constexpr Settings::Neutral kUnimplementedTokenizerKeys[] = {
    {"split_special_tokens", "false"}, {"fast_tokenizer_files", "[]"}, {"init_inputs", "[]"}};

// Turns nlohmann's exceptions into failures, and names the file.
template <class Read>
Status InFile(std::string_view name, Read read) {
  try {
    const Status status = read();
    return status ? status : InContext(name, status.error());
  } catch (const TokenizerJson::exception& error) {
    return Fail(ErrorCode::kBadFile, "{} is malformed: {}", name, Cause(error));
  }
}

class SpecReader {
 public:
  SpecReader(std::span<const Path> folders, const TokenizerOverrides& overrides)
      : folders_(folders), overrides_(overrides) {}

  Result<TokenizerSpec> Read() && {
    HEARTH_ASSIGN(TokenizerJson tokenizer, ReadJson("tokenizer.json"));
    HEARTH_TRY(ReadConfig());
    HEARTH_ASSIGN(const Settings model, ReadModelSettings());
    HEARTH_TRY(InFile("tokenizer.json", [&] { return ReadTokenizer(model, tokenizer); }));
    HEARTH_TRY(InFile("the tokenizer's configuration", [&] { return ReadTokens(); }));
    HEARTH_TRY(ReadTruncationSide(tokenizer));
    // Where files disagree, the later one wins.
    HEARTH_ASSIGN(const TokenizerJson templates, ReadJson("chat_template.json"));
    HEARTH_TRY(InFile("chat_template.json", [&] { return ReadTemplates(templates); }));
    HEARTH_TRY(InFile("tokenizer_config.json", [&] { return ReadTemplates(config_.values()); }));
    HEARTH_TRY(ReadTemplateFile("chat_template.jinja", spec_.chat_template));
    HEARTH_TRY(ReadTemplateFile("additional_chat_templates/tool_use.jinja", spec_.tool_template));
    MarkControlTokens();
    spec_.decodes = CheckCleanUp();
    spec_.decoder.cleans_spaces =
        !spec_.bpe.scores.empty() && config_["clean_up_tokenization_spaces"] == true;
    return std::move(spec_);
  }

 private:
  // The builder of onnxruntime-genai writes no config.json, but keeps its model_type.
  Result<Settings> ReadModelSettings() const {
    HEARTH_ASSIGN(Settings model, Settings::Read(folders_, "config.json"));
    if (model.exist()) return model;
    HEARTH_ASSIGN(const Settings genai, Settings::Read(folders_, "genai_config.json"));
    return Settings({{"model_type", Field(genai["model"], "type")}}, "genai_config.json");
  }

  // Null if there is no such file.
  Result<TokenizerJson> ReadJson(std::string_view name) const {
    const std::optional<Path> path = FindFile(folders_, name);
    if (!path) return TokenizerJson();
    HEARTH_ASSIGN(const std::string text, ReadTextFile(*path));
    return ParseJsonObject(text, path->string());
  }

  Status ReadTemplateFile(std::string_view name, std::optional<std::string>& source) const {
    if (const std::optional<Path> path = FindFile(folders_, name)) {
      HEARTH_ASSIGN(source, ReadTextFile(*path));
    }
    return {};
  }

  Status ReadConfig() {
    HEARTH_ASSIGN(TokenizerJson config, ReadJson("tokenizer_config.json"));
    HEARTH_ASSIGN(token_map_, ReadJson("special_tokens_map.json"));
    HEARTH_ASSIGN(const TokenizerJson overrides,
                  ParseJsonObject(overrides_.config_json, "processor_kwargs"));
    if (config.is_null()) config = TokenizerJson::object();
    // Beside a tokenizer.json, transformers takes these only from a caller.
    for (const char* key : {"add_bos_token", "add_eos_token"}) config.erase(key);
    // The older file counts only beside an older configuration.
    if (!config.contains("added_tokens_decoder") && !token_map_.is_null())
      config.update(token_map_);
    config.update(overrides);
    config_ = Settings(std::move(config), "tokenizer_config.json");
    return config_.RequireNeutral(kUnimplementedTokenizerKeys);
  }

  Status ReadTokenizer(const Settings& model, TokenizerJson& root) {
    HEARTH_ASSIGN(class_, ApplyTokenizerClass(config_, model, root));
    HEARTH_TRY(ReadModel(root.at("model"), spec_.bpe));
    if (overrides_.lowercase) spec_.normalizers.push_back({text_format::StepKind::Lowercase});
    HEARTH_TRY(ReadPipeline(root, spec_));
    for (const TokenizerJson& token : Field(root, "added_tokens"))
      HEARTH_TRY(tokens_.Add(token, token.at("id")));
    return {};
  }

  Status ReadAddedTokens() {
    for (const auto& entry : config_["added_tokens_decoder"].items()) {
      HEARTH_TRY(tokens_.Add(entry.value(), TokenizerJson::parse(entry.key())));
    }
    if (!config_["added_tokens_decoder"].is_null()) return {};
    HEARTH_ASSIGN(const TokenizerJson older, ReadJson("added_tokens.json"));
    for (const auto& entry : older.items()) {
      if (tokens_.Find(entry.key()) == nullptr)
        HEARTH_TRY(tokens_.Add({{"content", entry.key()}}, entry.value()));
    }
    return {};
  }

  Status ReadTokens() {
    HEARTH_TRY(ReadAddedTokens());
    TokenizerJson names = class_.default_tokens;
    names.update(config_.values());
    HEARTH_TRY(tokens_.Name(names));
    spec_.added_tokens = tokens_.tokens();
    spec_.template_variables = tokens_.variables().dump();
    const auto append = [&](const TokenizerJson& from, std::string_view key,
                            std::vector<TokenId>& ids) {
      if (const AddedTokenSpec* token = tokens_.Find(Field(from, key))) ids.push_back(token->id);
    };
    for (const char* key : {"eos_token", "eot_token"}) {
      append(tokens_.variables(), key, spec_.end_tokens);
      append(token_map_, key, spec_.end_tokens);
    }
    if (class_.model_has_unknown) spec_.bpe.unknown_token = SpellingOf(names["unk_token"]);
    auto around = class_.around;
    const bool has_own = around && around->first == "cls_token";
    if (!has_own && (names.contains("add_bos_token") || names.contains("add_eos_token"))) {
      around = {Flag(names, "add_bos_token", around && !around->first.empty()) ? "bos_token" : "",
                Flag(names, "add_eos_token") ? "eos_token" : ""};
    }
    if (!around) return {};
    const auto saved = std::pair(std::exchange(spec_.sequence_prefix, {}),
                                 std::exchange(spec_.sequence_suffix, {}));
    append(names, around->first, spec_.sequence_prefix);
    append(names, around->second, spec_.sequence_suffix);
    if (saved != std::pair(spec_.sequence_prefix, spec_.sequence_suffix)) spec_.pair.clear();
    return {};
  }

  // Only the side of the saved truncation lasts. transformers resets the rest, and the padding.
  Status ReadTruncationSide(const TokenizerJson& root) {
    const bool saved_left = Field(Field(root, "truncation"), "direction") == "Left";
    HEARTH_ASSIGN(const std::string side,
                  config_.Text("truncation_side", saved_left ? "left" : "right"));
    spec_.truncates_left = side == "left";
    if (side == "left" || side == "right") return {};
    return config_.Invalid("truncation_side", "left or right");
  }

  // Those that are listed, or else those that a template spells.
  void MarkControlTokens() {
    if (config_["sanitize_control_tokens"] != true) return;
    const TokenizerJson& listed = config_["chat_control_tokens"];
    const std::string templates =
        spec_.chat_template.value_or("") + spec_.tool_template.value_or("");
    for (AddedTokenSpec& token : spec_.added_tokens) {
      const std::string& text = token.content;
      token.control = listed.is_null()
                          ? text.find_first_not_of(" \t\r\n") != std::string::npos &&
                                templates.find(text) != std::string::npos
                          : std::find(listed.begin(), listed.end(), text) != listed.end();
    }
  }

  Status CheckCleanUp() const {
    constexpr std::string_view kKey = "clean_up_tokenization_spaces";
    const bool applies =
        spec_.bpe.piece_prefix ||
        config_["clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"] == true;
    if (applies && config_[kKey] == true) return config_.NotImplemented(kKey);
    return {};
  }

  Status ReadTemplates(const TokenizerJson& config) {
    const TokenizerJson& templates = Field(config, "chat_template");
    if (templates.is_string()) {
      spec_.chat_template = templates.get<std::string>();
      return {};
    }
    for (const TokenizerJson& named : templates) {
      const auto source = named.at("template").get<std::string>();
      if (named.at("name") == "default") spec_.chat_template = source;
      if (named.at("name") == "tool_use") spec_.tool_template = source;
    }
    return {};
  }

  std::span<const Path> folders_;
  const TokenizerOverrides& overrides_;
  Settings config_;
  TokenizerJson token_map_;
  TokenizerClass class_;
  TokenizerSpec spec_;
  NamedTokens tokens_{spec_.bpe};
};

}  // namespace

Result<TokenId> ReadTokenId(const TokenizerJson& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() < kMaxTokens) return value.get<TokenId>();
  return Fail(ErrorCode::kBadFile, "the token id {} is not a whole number below {}", value.dump(),
              kMaxTokens);
}

Result<std::optional<TokenizerSpec>> ReadTokenizerSpec(std::span<const Path> folders,
                                                       const TokenizerOverrides& overrides) {
  if (!FindFile(folders, "tokenizer.json")) return std::nullopt;
  HEARTH_ASSIGN(TokenizerSpec spec, SpecReader(folders, overrides).Read());
  return spec;
}

}  // namespace hearth
