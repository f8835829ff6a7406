#include "converter/text/tokenizer_spec.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <system_error>

#include "converter/text/json_parts.h"
#include "engine/text/limits.h"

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

Status ReadModel(const TokenizerJson& model, BpeSpec& bpe) {
  // Old files leave the type out.
  const std::string type =
      model.value("type", model.contains("merges")                     ? "BPE"
                          : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                       : "without merges");
  if (type == "WordPiece") return ReadWordPiece(model, bpe);
  if (type != "BPE") {
    return Fail(ErrorCode::kUnsupported, "the tokenizer model {} is not implemented", type);
  }
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const TokenizerJson& value = Field(model, option);
    const bool is_empty_text = value.is_string() && value.get<std::string>().empty();
    if (!value.is_null() && !is_empty_text && value != 0) {
      return Fail(ErrorCode::kUnsupported, "the BPE option {} is not implemented", option);
    }
  }
  bpe.byte_fallback = Flag(model, "byte_fallback");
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

class SpecReader {
 public:
  explicit SpecReader(std::span<const Path> folders) : folders_(folders) {}

  Result<TokenizerSpec> Read() && {
    HEARTH_TRY(ReadJson("tokenizer.json", &SpecReader::ReadTokenizer));
    // Where files disagree, the later one wins.
    HEARTH_TRY(ReadJson("special_tokens_map.json", &SpecReader::ReadNamedTokens));
    HEARTH_TRY(ReadJson("chat_template.json", &SpecReader::ReadTemplates));
    HEARTH_TRY(ReadJson("tokenizer_config.json", &SpecReader::ReadConfig));
    HEARTH_TRY(ReadTemplateFile("chat_template.jinja", spec_.chat_template));
    HEARTH_TRY(ReadTemplateFile("additional_chat_templates/tool_use.jinja", spec_.tool_template));
    spec_.template_variables = variables_.dump();
    for (auto& entry : added_) spec_.added_tokens.push_back(std::move(entry.second));
    return std::move(spec_);
  }

 private:
  Status ReadJson(std::string_view name, Status (SpecReader::*read)(const TokenizerJson&)) {
    const std::optional<Path> path = FindFile(folders_, name);
    if (!path) return {};
    HEARTH_ASSIGN(const std::string text, ReadTextFile(*path));
    HEARTH_ASSIGN(const TokenizerJson root, ParseJsonObject(text, path->string()));
    try {
      const Status status = (this->*read)(root);
      return status ? status : InContext(path->string(), status.error());
    } catch (const TokenizerJson::exception& error) {
      return Fail(ErrorCode::kBadFile, "{} is malformed: {}", path->string(), Cause(error));
    }
  }

  Status ReadTemplateFile(std::string_view name, std::optional<std::string>& source) const {
    if (const std::optional<Path> path = FindFile(folders_, name)) {
      HEARTH_ASSIGN(source, ReadTextFile(*path));
    }
    return {};
  }

  Status ReadTokenizer(const TokenizerJson& root) {
    HEARTH_TRY(ReadModel(root.at("model"), spec_.bpe));
    HEARTH_TRY(ReadPipeline(root, spec_));
    for (const TokenizerJson& token : Field(root, "added_tokens")) {
      HEARTH_TRY(ReadAddedToken(token, token.at("id")));
    }
    // These record the last call before the file was saved; transformers resets them too.
    for (const char* setting : {"truncation", "padding"}) {
      if (Field(root, setting).is_null()) continue;
      spec_.warnings.push_back(fmt::format("the {} in tokenizer.json is not applied", setting));
    }
    return {};
  }

  // The first file to describe a token wins.
  Status ReadAddedToken(const TokenizerJson& json, const TokenizerJson& id) {
    AddedTokenSpec token{.content = json.at("content").get<std::string>(),
                         .special = Flag(json, "special"),
                         .normalized = Flag(json, "normalized", !Flag(json, "special")),
                         .single_word = Flag(json, "single_word"),
                         .lstrip = Flag(json, "lstrip"),
                         .rstrip = Flag(json, "rstrip")};
    HEARTH_ASSIGN(token.id, ReadTokenId(id));
    if (!token.content.empty()) added_.try_emplace(token.content, token);
    return {};
  }

  Status ReadConfig(const TokenizerJson& config) {
    for (const auto& entry : Field(config, "added_tokens_decoder").items()) {
      HEARTH_TRY(ReadAddedToken(entry.value(), TokenizerJson::parse(entry.key())));
    }
    if (Flag(config, "split_special_tokens")) {
      return Fail(ErrorCode::kUnsupported, "split_special_tokens is not implemented");
    }
    HEARTH_TRY(ReadNamedTokens(config));
    return ReadTemplates(config);
  }

  Status ReadNamedTokens(const TokenizerJson& config) {
    for (const auto& entry : config.items()) {
      const std::string& name = entry.key();
      const TokenizerJson& value = entry.value();
      if (name.ends_with("_token")) NameToken(name, value);
      if (name != "additional_special_tokens" && name != "extra_special_tokens") continue;
      for (const auto& inner : value.items()) {
        NameToken(value.is_object() ? inner.key() : "", inner.value());
      }
    }
    return {};
  }

  // As in transformers, a token that the configuration names is special, whatever else says.
  void NameToken(const std::string& name, const TokenizerJson& value) {
    const TokenizerJson& spelling = value.is_object() ? Field(value, "content") : value;
    if (!spelling.is_string()) return;  // add_bos_token, or a token set to null.
    const auto& content = spelling.get_ref<const std::string&>();
    if (!name.empty()) variables_[name] = content;
    if (content.empty()) return;
    if (!added_.contains(content)) {
      const auto known = spec_.bpe.vocabulary.find(content);
      if (known == spec_.bpe.vocabulary.end()) {
        spec_.warnings.push_back(fmt::format("the special token {} has no id", content));
        return;
      }
      added_[content] = {.content = content, .id = known->second};
    }
    AddedTokenSpec& token = added_[content];
    token.special = true;
    if (name == "eos_token" || name == "eot_token") spec_.end_tokens.push_back(token.id);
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
  TokenizerSpec spec_;
  std::map<std::string, AddedTokenSpec> added_;
  TokenizerJson variables_ = TokenizerJson::object();
};

}  // namespace

Result<TokenId> ReadTokenId(const TokenizerJson& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() < kMaxTokens) return value.get<TokenId>();
  return Fail(ErrorCode::kBadFile, "the token id {} is not a whole number below {}", value.dump(),
              kMaxTokens);
}

Result<std::optional<TokenizerSpec>> ReadTokenizerSpec(std::span<const Path> folders) {
  if (!FindFile(folders, "tokenizer.json")) return std::nullopt;
  HEARTH_ASSIGN(TokenizerSpec spec, SpecReader(folders).Read());
  return spec;
}

}  // namespace hearth
