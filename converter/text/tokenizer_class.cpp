#include "converter/text/tokenizer_class.h"

#include <fmt/format.h>

#include <algorithm>

#include "converter/text/json_parts.h"
#include "converter/text/tokenizer_choice.h"

namespace hearth {
namespace {

using nlohmann::json;

// `{0}` is where Qwen 3.5 counts marks as letters.
constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}{0}]+|\p{{N}}|)"
    R"( ?[^\s\p{{L}}{0}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// `{0}` and `{1}` are the letters that are not lower case, and not upper case.
constexpr std::string_view kMistralPattern =
    R"([^\r\n\p{{L}}\p{{N}}]?{0}*{1}+|[^\r\n\p{{L}}\p{{N}}]?{0}+{1}*|\p{{N}}|)"
    R"( ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

json Stage(const char* type) { return {{"type", type}}; }

json Sequence(const char* list, json::array_t parts) {
  return {{"type", "Sequence"}, {list, std::move(parts)}};
}

json Replace(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

json Isolate(const std::string& pattern) {
  return {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
}

json ByteLevel(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", add_prefix_space}, {"use_regex", use_regex}};
}

// Null if the normalizer has none.
json PrecompiledPart(const json& normalizer) {
  if (Field(normalizer, "type") == "Precompiled") return normalizer;
  for (const json& part : Field(normalizer, "normalizers")) {
    if (Field(part, "type") == "Precompiled") return part;
  }
  return nullptr;
}

// From "bos=<s> eos=</s>".
json ParseTokens(std::string_view list) {
  json tokens = json::object();
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(' '));
    const size_t equals = entry.find('=');
    tokens[fmt::format("{}_token", entry.substr(0, equals))] = entry.substr(equals + 1);
    list.remove_prefix(std::min(list.size(), entry.size() + 1));
  }
  return tokens;
}

class Builder {
 public:
  Builder(const Settings& config, json& tokenizer) : config_(config), tokenizer_(tokenizer) {}

  TokenizerClass Take() { return std::move(class_); }

  Status Bert() { return WordPieces("unk=[UNK] sep=[SEP] pad=[PAD] cls=[CLS] mask=[MASK]"); }
  Status MpNet() {
    return WordPieces("bos=<s> eos=</s> unk=[UNK] sep=</s> pad=<pad> cls=<s> mask=<mask>");
  }

  // Unlike transformers, this keeps a file's split at digits. SmolLM and StarCoder were trained
  // with it, and name this class only because it once took the file as it was.
  Status Gpt2() {
    const json replaced = std::move(tokenizer_["pre_tokenizer"]);
    const json& stored = Field(replaced, "pretokenizers");
    HEARTH_TRY(Bytes("bos=<|endoftext|> eos=<|endoftext|> unk=<|endoftext|>"));
    if (stored.size() == 2 && Field(stored.front(), "type") == "Digits") {
      json& stage = tokenizer_["pre_tokenizer"];
      stage = Sequence("pretokenizers", {stored.front(), stage});
    }
    return {};
  }

  Status Roberta() {
    class_.around = {"cls_token", "sep_token"};
    return Bytes("bos=<s> eos=</s> unk=<unk> sep=</s> pad=<pad> cls=<s> mask=<mask>");
  }

  Status XlmRoberta() {
    HEARTH_ASSIGN(const bool adds_space, config_.Flag("add_prefix_space", true));
    Unigram(/*unknown_id=*/3, adds_space);
    class_ = {ParseTokens("bos=<s> eos=</s> unk=<unk> sep=</s> pad=<pad> cls=<s> mask=<mask>"),
              std::pair("bos_token", "eos_token")};
    return {};
  }

  Status T5() {
    Unigram(/*unknown_id=*/2, /*adds_space=*/true);
    class_ = {ParseTokens("eos=</s> unk=<unk> pad=<pad>"), std::pair("", "eos_token")};
    return {};
  }

  Status Deberta() {
    class_.around = {"cls_token", "sep_token"};
    return Bytes("bos=[CLS] eos=[SEP] unk=[UNK] sep=[SEP] pad=[PAD] cls=[CLS] mask=[MASK]");
  }

  Status NeoX() {
    HEARTH_TRY(Bytes("bos=<|endoftext|> eos=<|endoftext|> unk=<|endoftext|> pad=<|padding|>"));
    tokenizer_["normalizer"] = Stage("NFC");
    class_.around = {"", ""};
    return {};
  }

  Status Cohere() {
    HEARTH_TRY(
        Bytes("bos=<BOS_TOKEN> eos=<|END_OF_TURN_TOKEN|> unk=<UNK> sep=<SEP> pad=<PAD> cls=<CLS> "
              "mask=<MASK_TOKEN>"));
    SplitFirst({{"type", "Digits"}, {"individual_digits", true}});
    return {};
  }

  Status Qwen2() { return Qwen(""); }
  Status Qwen35() { return Qwen(R"(\p{M})"); }

  Status Llama() {
    HEARTH_ASSIGN(const bool adds_space, config_.Flag("add_prefix_space", true));
    HEARTH_ASSIGN(const bool legacy, config_.Flag("legacy", false));
    Pieces("bos=<s> eos=</s> unk=<unk>", /*strips_space=*/adds_space);
    Metaspace(!adds_space ? "never" : legacy ? "always" : "first");
    return {};
  }

  Status CodeLlama() {
    HEARTH_ASSIGN(const bool adds_space, config_.Flag("add_prefix_space", true));
    Pieces("bos=<s> eos=</s> unk=<unk>", /*strips_space=*/true);
    Metaspace(adds_space ? "first" : "never");
    class_.around = {"bos_token", ""};
    class_.model_has_unknown = true;
    return {};
  }

  Status Gemma() { return Spaces("bos=<bos> eos=<eos> unk=<unk> pad=<pad> mask=<mask>"); }

  Status Ergo() {
    class_.around = {"", ""};
    return Spaces("bos=<bos> eos=<ctrl100> unk=<unk> pad=<pad>");
  }

 private:
  Status WordPieces(std::string_view tokens) {
    HEARTH_ASSIGN(const bool lowers, config_.Flag("do_lower_case", true));
    HEARTH_ASSIGN(const bool splits_chinese, config_.Flag("tokenize_chinese_chars", true));
    HEARTH_ASSIGN(const bool strips_accents, config_.Flag("strip_accents", lowers));
    tokenizer_["model"].update({{"type", "WordPiece"},
                                {"continuing_subword_prefix", "##"},
                                {"max_input_chars_per_word", 100U}});
    tokenizer_["normalizer"] = {{"type", "BertNormalizer"},
                                {"lowercase", lowers},
                                {"handle_chinese_chars", splits_chinese},
                                {"strip_accents", strips_accents}};
    tokenizer_["pre_tokenizer"] = Stage("BertPreTokenizer");
    tokenizer_["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}};
    class_ = {ParseTokens(tokens), std::pair("cls_token", "sep_token"), true};
    return {};
  }

  void Unigram(unsigned unknown_id, bool adds_space) {
    tokenizer_["model"].update(
        {{"type", "Unigram"}, {"unk_id", unknown_id}, {"byte_fallback", false}});
    tokenizer_["normalizer"] = PrecompiledPart(tokenizer_["normalizer"]);
    const json spaces = {
        {"type", "Metaspace"}, {"replacement", "▁"}, {"add_prefix_space", adds_space}};
    tokenizer_["pre_tokenizer"] = Sequence("pretokenizers", {Stage("WhitespaceSplit"), spaces});
    tokenizer_["decoder"] = spaces;
  }

  void Bpe(std::string_view tokens, bool byte_fallback) {
    json& model = tokenizer_["model"];
    model = {{"type", "BPE"},
             {"vocab", std::move(model["vocab"])},
             {"merges", std::move(model["merges"])},
             {"byte_fallback", byte_fallback},
             {"fuse_unk", byte_fallback}};
    tokenizer_["normalizer"] = tokenizer_["pre_tokenizer"] = nullptr;
    class_.default_tokens = ParseTokens(tokens);
  }

  Status Bytes(std::string_view tokens, bool use_regex = true) {
    HEARTH_ASSIGN(const bool adds_space, config_.Flag("add_prefix_space", false));
    Bpe(tokens, /*byte_fallback=*/false);
    tokenizer_["pre_tokenizer"] = ByteLevel(adds_space, use_regex);
    tokenizer_["decoder"] = Stage("ByteLevel");
    return {};
  }

  void SplitFirst(const json& split) {
    tokenizer_["normalizer"] = Stage("NFC");
    json& stage = tokenizer_["pre_tokenizer"];
    stage = Sequence("pretokenizers", {split, stage});
  }

  Status Qwen(std::string_view marks) {
    HEARTH_TRY(Bytes("eos=<|endoftext|> unk=<|endoftext|> pad=<|endoftext|>", /*use_regex=*/false));
    SplitFirst(Isolate(fmt::format(kQwenPattern, marks)));
    return {};
  }

  void Pieces(std::string_view tokens, bool strips_space) {
    Bpe(tokens, /*byte_fallback=*/true);
    json::array_t decoders = {Replace("▁", " "), Stage("ByteFallback"), Stage("Fuse")};
    if (strips_space)
      decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    tokenizer_["decoder"] = Sequence("decoders", std::move(decoders));
  }

  void Metaspace(const char* scheme) {
    tokenizer_["pre_tokenizer"] = {
        {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", false}};
  }

  Status Spaces(std::string_view tokens) {
    Pieces(tokens, /*strips_space=*/false);
    tokenizer_["normalizer"] = Replace(" ", "▁");
    class_.model_has_unknown = true;
    return {};
  }

  const Settings& config_;
  json& tokenizer_;
  TokenizerClass class_;
};

struct Recipe {
  std::string_view names;  // Of the classes, without "Tokenizer".
  Status (Builder::*build)();
  std::string_view model = "BPE";
};

constexpr Recipe kRecipes[] = {{"Bert ConvBert DistilBert DPRContextEncoder DPRQuestionEncoder "
                                "Electra LayoutLM Lxmert MobileBert SqueezeBert",
                                &Builder::Bert, "WordPiece"},
                               {"MPNet", &Builder::MpNet, "WordPiece"},
                               {"XLMRoberta", &Builder::XlmRoberta, "Unigram"},
                               {"T5", &Builder::T5, "Unigram"},
                               {"GPT2 CodeGen Whisper", &Builder::Gpt2},
                               {"Roberta Bart LED Longformer Mvp", &Builder::Roberta},
                               {"Deberta", &Builder::Deberta},
                               {"GPTNeoX", &Builder::NeoX},
                               {"Cohere", &Builder::Cohere},
                               {"Qwen2", &Builder::Qwen2},
                               {"Qwen3_5", &Builder::Qwen35},
                               {"Llama", &Builder::Llama},
                               {"CodeLlama", &Builder::CodeLlama},
                               {"Gemma", &Builder::Gemma},
                               {"Ergo", &Builder::Ergo}};

// transformers replaces a pattern that some of Mistral's older files have wrong, if it is asked to.
void FixMistralPattern(const Settings& config, const Settings& model, json& tokenizer) {
  constexpr size_t kSmallVocabulary = 100'000;
  const json &type = model["model_type"], &version = model["transformers_version"];
  if (config["fix_mistral_regex"] != true || !model.exist() ||
      Field(Field(tokenizer, "model"), "vocab").size() <= kSmallVocabulary ||
      (version.is_string() && version.get<std::string>() >= "5") ||
      (type.is_string() &&
       !HasWord("ministral mistral mistral3 pixtral voxtral", type.get<std::string>()))) {
    return;
  }
  const json split = Isolate(fmt::format(kMistralPattern, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                                         R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"));
  json& stage = tokenizer["pre_tokenizer"];
  if (Field(stage, "type") == "Sequence") {
    stage["pretokenizers"][0] = split;
  } else if (!stage.is_null()) {
    stage =
        Sequence("pretokenizers",
                 {split, Field(stage, "type") == "Metaspace" ? ByteLevel(false, false) : stage});
  }
}

}  // namespace

Result<TokenizerClass> ApplyTokenizerClass(const Settings& config, const Settings& model,
                                           json& tokenizer) {
  const std::string kind = KindOfModel(tokenizer.at("model"));
  // Another kind of model is refused under its own name.
  if (kind == "WordLevel") return TokenizerClass();
  HEARTH_ASSIGN(const std::string name, ChooseTokenizerClass(config, model, tokenizer));
  const Recipe* recipe =
      std::ranges::find_if(kRecipes, [&](const Recipe& each) { return HasWord(each.names, name); });
  Builder builder(config, tokenizer);
  if (recipe != std::end(kRecipes) && recipe->model == kind) {
    HEARTH_TRY((builder.*recipe->build)());
  } else if (!name.empty() && config["auto_map"].is_null()) {
    // With auto_map, the class is the repository's own code. Without running that, transformers
    // takes the file as it is.
    return Fail(ErrorCode::kUnsupported,
                "the tokenizer_class {}Tokenizer is not implemented for a {} model; to take "
                "tokenizer.json as it "
                "is, set it to PreTrainedTokenizerFast in tokenizer_config.json",
                name, kind);
  }
  FixMistralPattern(config, model, tokenizer);
  return builder.Take();
}

}  // namespace hearth
