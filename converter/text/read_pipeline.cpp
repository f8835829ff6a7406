// Lowers the stages around the model in tokenizer.json to the engine's steps.
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "converter/text/json_parts.h"
#include "converter/text/patterns.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"

namespace hearth {
namespace {

using text_format::SplitBehavior;
using text_format::StepKind;

// What ByteLevel splits by: GPT-2's pattern, which the file does not spell out.
constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view kLeadingSpace = R"(\A\p{White_Space}+)";
// Looking behind tries each run of spaces once, and not again from each of its characters.
constexpr std::string_view kTrailingSpace = R"((?<!\p{White_Space})\p{White_Space}++\z)";

constexpr std::string_view kPunctuation = R"([\p{P}$+<=>^`|~])";
constexpr std::string_view kSpaces = R"(\p{White_Space}+)";

std::string AroundChinese() {
  return fmt::format("(?={0})|(?<={0})",
                     R"([\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
                     R"(\x{2B920}-\x{2CEAF}\x{F900}-\x{FAFF}\x{2F800}-\x{2FA1F}])");
}

Failure NotImplemented(std::string_view stage, std::string_view what) {
  return Fail(ErrorCode::kUnsupported, "the {} {} is not implemented", stage, what);
}

std::string Text(const TokenizerJson& object, const std::string& name) {
  return object.at(name).get<std::string>();
}

// Calls `read` on each part of a stage, looking inside sequences, whose parts are in `list`.
Status ForEachPart(const TokenizerJson& stage, const std::string& list, TokenizerSpec& spec,
                   Status (*read)(const std::string&, const TokenizerJson&, TokenizerSpec&)) {
  if (stage.is_null()) return {};
  const std::string type = Text(stage, "type");
  if (type != "Sequence") return read(type, stage, spec);
  for (const TokenizerJson& part : stage.at(list)) HEARTH_TRY(ForEachPart(part, list, spec, read));
  return {};
}

Result<std::string> ReadPattern(const TokenizerJson& part) {
  const TokenizerJson& pattern = part.at("pattern");
  if (pattern.contains("String")) return LiteralPattern(Text(pattern, "String"));
  return TranslatePattern(Text(pattern, "Regex"));
}

Result<SplitBehavior> ReadBehavior(const TokenizerJson& part) {
  const std::string name = Text(part, "behavior");
  for (const SplitBehavior behavior : text_format::EnumValuesSplitBehavior()) {
    if (name == text_format::EnumNameSplitBehavior(behavior)) return behavior;
  }
  return NotImplemented("split behavior", name);
}

// Files from before prepend_scheme have only add_prefix_space.
Result<std::string> ReadPrependScheme(const TokenizerJson& part) {
  if (!Flag(part, "add_prefix_space", true)) return "never";
  std::string scheme = part.value("prepend_scheme", "always");
  if (scheme == "always" || scheme == "first" || scheme == "never") return scheme;
  return NotImplemented("prepend_scheme", scheme);
}

Status ReadStripNormalizer(const TokenizerJson& part, std::vector<TextStep>& steps) {
  if (Flag(part, "strip_left")) steps.push_back({StepKind::Replace, std::string(kLeadingSpace)});
  if (Flag(part, "strip_right")) steps.push_back({StepKind::Replace, std::string(kTrailingSpace)});
  return {};
}

Status ReadBertNormalizer(const TokenizerJson& part, std::vector<TextStep>& steps) {
  if (Flag(part, "clean_text", true)) {
    steps.push_back({StepKind::Replace, R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])"});
    steps.push_back({StepKind::Replace, R"((?! )\p{White_Space})", " "});
  }
  if (Flag(part, "handle_chinese_chars", true)) {
    steps.push_back({StepKind::Replace, AroundChinese(), " "});
  }
  const bool lowers = Flag(part, "lowercase", true);
  if (Flag(part, "strip_accents", lowers)) {
    steps.push_back({StepKind::Nfd});
    steps.push_back({StepKind::Replace, R"(\p{Mn})"});
  }
  if (lowers) steps.push_back({StepKind::Lowercase});
  return {};
}

Result<std::string> DecodeBase64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t pending = 0;
  int bits = 0;
  for (const char letter : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t digit = kDigits.find(letter);
    if (digit == kDigits.npos)
      return Fail(ErrorCode::kBadFile, "the precompiled_charsmap is not base64");
    pending = pending << 6 | digit;
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  return bytes;
}

Status ReadNormalizer(const std::string& type, const TokenizerJson& part, TokenizerSpec& spec) {
  if (type == "BertNormalizer") return ReadBertNormalizer(part, spec.normalizers);
  if (type == "Strip") return ReadStripNormalizer(part, spec.normalizers);
  TextStep step;
  if (type == "NFC" || type == "NFD") {
    step.kind = type == "NFC" ? StepKind::Nfc : StepKind::Nfd;
  } else if (type == "NFKC" || type == "NFKD") {
    step.kind = type == "NFKC" ? StepKind::Nfkc : StepKind::Nfkd;
  } else if (type == "Lowercase") {
    step.kind = StepKind::Lowercase;
  } else if (type == "Precompiled") {
    step.kind = StepKind::MapCharacters;
    HEARTH_ASSIGN(step.character_map, DecodeBase64(Text(part, "precompiled_charsmap")));
  } else if (type == "Prepend") {
    step = {.kind = StepKind::Prepend, .text = Text(part, "prepend")};
  } else if (type == "Replace") {
    step = {.kind = StepKind::Replace, .text = Text(part, "content")};
    HEARTH_ASSIGN(step.pattern, ReadPattern(part));
  } else {
    return NotImplemented("normalizer", type);
  }
  spec.normalizers.push_back(std::move(step));
  return {};
}

Status ReadMetaspace(const TokenizerJson& part, std::vector<TextStep>& steps) {
  const std::string space = Text(part, "replacement");
  HEARTH_ASSIGN(const std::string scheme, ReadPrependScheme(part));
  steps.push_back({StepKind::Replace, " ", space});
  if (scheme == "always") steps.push_back({StepKind::EnsurePrefix, "", space});
  if (scheme == "first") steps.push_back({StepKind::EnsureFirstPrefix, "", space});
  if (Flag(part, "split", true)) {
    steps.push_back({StepKind::Split, LiteralPattern(space), "", SplitBehavior::MergedWithNext});
  }
  return {};
}

Status ReadPreTokenizer(const std::string& type, const TokenizerJson& part, TokenizerSpec& spec) {
  // The model reads bytes directly, unless a step after ByteLevel must see them as characters.
  if (std::exchange(spec.bpe.byte_level, false)) {
    spec.pre_tokenizers.push_back({StepKind::SpellBytes});
  }
  if (type == "Metaspace") return ReadMetaspace(part, spec.pre_tokenizers);
  TextStep split{.kind = StepKind::Split, .behavior = SplitBehavior::Isolated};
  if (type == "ByteLevel") {
    spec.bpe.byte_level = true;
    if (Flag(part, "add_prefix_space", true)) {
      spec.pre_tokenizers.push_back({StepKind::EnsurePrefix, "", " "});
    }
    if (!Flag(part, "use_regex", true)) return {};
    HEARTH_ASSIGN(split.pattern, TranslatePattern(kByteLevelPattern));
  } else if (type == "Split") {
    HEARTH_ASSIGN(split.pattern, ReadPattern(part));
    HEARTH_ASSIGN(split.behavior, ReadBehavior(part));
    split.invert = Flag(part, "invert");
  } else if (type == "Digits") {
    split.pattern = Flag(part, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)";
  } else if (type == "Punctuation") {
    split.pattern = kPunctuation;
    HEARTH_ASSIGN(split.behavior, ReadBehavior(part));
  } else if (type == "BertPreTokenizer") {
    spec.pre_tokenizers.push_back(
        {StepKind::Split, std::string(kSpaces), "", SplitBehavior::Removed});
    split.pattern = kPunctuation;
  } else if (type == "WhitespaceSplit") {
    split.pattern = kSpaces;
    split.behavior = SplitBehavior::Removed;
  } else if (type == "Whitespace") {
    // This one is matched by Rust's regex, whose \w is not quite Oniguruma's.
    split.pattern = fmt::format(R"([{0}]+|[^{0}\p{{White_Space}}]+)",
                                R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})");
    split.behavior = SplitBehavior::Removed;
    split.invert = true;
  } else if (type == "CharDelimiterSplit") {
    split.pattern = LiteralPattern(Text(part, "delimiter"));
    split.behavior = SplitBehavior::Removed;
  } else {
    return NotImplemented("pre-tokenizer", type);
  }
  spec.pre_tokenizers.push_back(std::move(split));
  return {};
}

// A template's ids with their type ids. kFirstText and kSecondText stand for the texts.
Result<std::vector<std::pair<TokenId, int>>> ReadTemplate(const TokenizerJson& part,
                                                          const char* key) {
  std::vector<std::pair<TokenId, int>> tokens;
  for (const TokenizerJson& item : part.at(key)) {
    const bool is_text = item.contains("Sequence");
    const TokenizerJson& piece = item.at(is_text ? "Sequence" : "SpecialToken");
    const int type_id = piece.value("type_id", 0);
    if (is_text) {
      tokens.emplace_back(Text(piece, "id") == "A" ? kFirstText : kSecondText, type_id);
      continue;
    }
    for (const TokenizerJson& id : part.at("special_tokens").at(Text(piece, "id")).at("ids")) {
      HEARTH_ASSIGN(tokens.emplace_back(0, type_id).first, ReadTokenId(id));
    }
  }
  return tokens;
}

Status ReadPostProcessor(const std::string& type, const TokenizerJson& part, TokenizerSpec& spec) {
  if (type == "ByteLevel") return {};  // It changes only offsets.
  if (!spec.sequence_prefix.empty() || !spec.sequence_suffix.empty()) {
    return NotImplemented("post-processor", type + " after another that adds tokens");
  }
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    HEARTH_ASSIGN(spec.sequence_prefix.emplace_back(), ReadTokenId(part.at("cls").at(1)));
    HEARTH_ASSIGN(spec.sequence_suffix.emplace_back(), ReadTokenId(part.at("sep").at(1)));
    const TokenId start = spec.sequence_prefix[0], end = spec.sequence_suffix[0];
    const int second = type == "BertProcessing" ? 1 : 0;
    spec.pair = {{start, 0}, {kFirstText, 0}, {end, 0}, {kSecondText, second}, {end, second}};
    if (second == 0) spec.pair.emplace(spec.pair.begin() + 2, end, 0);
    return {};
  }
  if (type != "TemplateProcessing") return NotImplemented("post-processor", type);
  HEARTH_ASSIGN(const auto single, ReadTemplate(part, "single"));
  int sequences = 0;
  for (const auto& [id, type_id] : single) {
    if (id < 0) {
      ++sequences;
    } else {
      (sequences == 0 ? spec.sequence_prefix : spec.sequence_suffix).push_back(id);
    }
  }
  spec.pair.clear();
  if (part.contains("pair")) {
    HEARTH_ASSIGN(spec.pair, ReadTemplate(part, "pair"));
  }
  const auto is_odd = [](const std::pair<TokenId, int>& token) {
    return !std::in_range<uint8_t>(token.second);
  };
  if (spec.pair.size() > kMaxPairTokens || std::ranges::any_of(spec.pair, is_odd))
    spec.pair.clear();
  if (sequences == 1) return {};
  return NotImplemented("post-processor", type + " without exactly one $A");
}

// Decoding is done for each token ahead of time, so a decoder is accepted only in a place where
// it gives the same text that way.
class DecoderReader {
 public:
  explicit DecoderReader(DecoderSpec& decoder) : decoder_(decoder) {}

  Status Read(const TokenizerJson& part) {
    const std::string type = Text(part, "type");
    if (type == "Sequence") {
      for (const TokenizerJson& inner : part.at("decoders")) HEARTH_TRY(Read(inner));
      return {};
    }
    if (type == "Fuse") {
      fused_ = true;
      return {};
    }
    if (type == "Strip") return ReadStrip(part);
    if (type == "WordPiece" && !fused_) return ReadWordPiece(part);
    if (type == "BPEDecoder" && !fused_ && !decoder_.byte_fallback) {
      decoder_.replacements.emplace_back(Text(part, "suffix"), " ");
      decoder_.drops_last_space = fused_ = true;
      return {};
    }
    if (type != "ByteLevel" && type != "ByteFallback" && type != "Metaspace" && type != "Replace") {
      return NotImplemented("decoder", type);
    }
    if (fused_ || decoder_.byte_fallback) {
      return NotImplemented("decoder", type + " after tokens are joined");
    }
    if (type == "ByteLevel") {
      decoder_.byte_level = fused_ = true;
    } else if (type == "ByteFallback") {
      decoder_.byte_fallback = true;
    } else if (type == "Metaspace") {
      HEARTH_ASSIGN(const std::string scheme, ReadPrependScheme(part));
      decoder_.replacements.emplace_back(Text(part, "replacement"), " ");
      decoder_.drops_spaces_of_first_token = scheme != "never";
    } else if (part.at("pattern").contains("String")) {
      decoder_.replacements.emplace_back(Text(part.at("pattern"), "String"), Text(part, "content"));
    } else {
      return NotImplemented("decoder", "Replace with a regular expression");
    }
    return {};
  }

 private:
  Status ReadWordPiece(const TokenizerJson& part) {
    decoder_.joining_prefix = Text(part, "prefix");
    decoder_.drops_leading_space = fused_ = true;
    if (!Flag(part, "cleanup", true)) return {};
    for (const std::string close : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}) {
      decoder_.replacements.emplace_back(" " + close, close);
    }
    return {};
  }

  Status ReadStrip(const TokenizerJson& part) {
    if (!fused_ || decoder_.drops_leading_space || decoder_.drops_spaces_of_first_token ||
        Text(part, "content") != " " || part.at("start") != 1 || part.at("stop") != 0) {
      return NotImplemented("decoder", "Strip, other than of one leading space after Fuse,");
    }
    decoder_.drops_leading_space = true;
    return {};
  }

  DecoderSpec& decoder_;
  bool fused_ = false;
};

}  // namespace

Status ReadPipeline(const TokenizerJson& root, TokenizerSpec& spec) {
  HEARTH_TRY(ForEachPart(Field(root, "normalizer"), "normalizers", spec, ReadNormalizer));
  HEARTH_TRY(ForEachPart(Field(root, "pre_tokenizer"), "pretokenizers", spec, ReadPreTokenizer));
  // A Unigram model, and BPE with affixes, read characters and never bytes.
  if ((!spec.bpe.scores.empty() || spec.bpe.has_affixes()) &&
      std::exchange(spec.bpe.byte_level, false))
    spec.pre_tokenizers.push_back({StepKind::SpellBytes});
  HEARTH_TRY(ForEachPart(Field(root, "post_processor"), "processors", spec, ReadPostProcessor));
  const TokenizerJson& decoder = Field(root, "decoder");
  if (decoder.is_null()) {
    spec.decoder.separates_tokens = spec.decoder.drops_leading_space = true;
    return {};
  }
  HEARTH_TRY(DecoderReader(spec.decoder).Read(decoder));
  if (spec.bpe.byte_level && spec.decoder.byte_fallback) {
    return NotImplemented("decoder", "ByteFallback with the pre-tokenizer ByteLevel");
  }
  return {};
}

}  // namespace hearth
