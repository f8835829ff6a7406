#include "converter/speech/speech_files.h"

#include <algorithm>
#include <map>

#include "converter/json_file.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

using nlohmann::json;

// The English-only models have the languages' tokens too, and one text token fewer.
constexpr TokenId kMultilingualEnd = 50257;

bool IsId(const json& id) { return id.is_number_unsigned() && id < kMaxDimension; }

std::vector<TokenId> IdsOf(const json& list) {
  std::vector<TokenId> ids;
  for (const json& id : list) {
    if (IsId(id)) ids.push_back(id);
  }
  return ids;
}

Result<SpeechTokens> FindTokens(std::map<std::string, TokenId> ids) {
  // Its name before large-v3.
  if (ids.contains("nocaptions")) ids.try_emplace("nospeech", ids["nocaptions"]);
  SpeechTokens tokens;
  for (const auto& [name, token] :
       {std::pair("endoftext", &tokens.end), std::pair("startoftranscript", &tokens.start),
        std::pair("translate", &tokens.translate), std::pair("transcribe", &tokens.transcribe),
        std::pair("startofprev", &tokens.previous), std::pair("nospeech", &tokens.no_speech),
        std::pair("notimestamps", &tokens.no_timestamps)}) {
    if (!ids.contains(name)) {
      return Fail(ErrorCode::kBadFile, "tokenizer.json has no token <|{}|>", name);
    }
    *token = ids[name];
  }
  return tokens;
}

}  // namespace

Result<std::optional<SpeechInfo>> ReadSpeechFiles(std::span<const Path> folders) {
  HEARTH_ASSIGN(const json tokenizer, ReadJsonFile(folders, "tokenizer.json"));
  std::map<std::string, TokenId> ids;
  for (const json& token : Field(tokenizer, "added_tokens")) {
    const json& content = Field(token, "content");
    if (!content.is_string() || !IsId(Field(token, "id"))) continue;
    const auto& text = content.get_ref<const std::string&>();
    if (text.starts_with("<|") && text.ends_with("|>"))
      ids[text.substr(2, text.size() - 4)] = token["id"];
  }
  if (!ids.contains("startoftranscript")) return std::nullopt;
  SpeechInfo info;
  HEARTH_ASSIGN(info.tokens, FindTokens(ids));

  HEARTH_ASSIGN(const json model, ReadJsonFile(folders, "config.json"));
  HEARTH_ASSIGN(const json generation, ReadJsonFile(folders, "generation_config.json"));
  const auto setting = [&](const char* key) -> const json& {
    return Field(Field(generation, key).is_null() ? model : generation, key);
  };
  if (IsId(setting("num_mel_bins"))) info.mel_bins = setting("num_mel_bins");
  info.suppressed = IdsOf(setting("suppress_tokens"));
  info.suppressed_at_start = IdsOf(setting("begin_suppress_tokens"));
  const json& stated = setting("is_multilingual");
  if (stated.is_boolean() ? stated == false : info.tokens.end < kMultilingualEnd) return info;
  for (const auto& [code, id] : ids) {
    if (id > info.tokens.start && id < std::min(info.tokens.translate, info.tokens.transcribe))
      info.languages.push_back({code, id});
  }
  return info;
}

}  // namespace hearth
