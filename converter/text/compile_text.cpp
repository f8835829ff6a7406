#include "converter/text/compile_text.h"

#include <algorithm>
#include <map>
#include <utility>

#include "converter/text/tokenizer_spec.h"
#include "converter/text/vocabulary.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"
#include "engine/text/text_model.h"

namespace hearth {
namespace {

namespace format = text_format;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

// A normalized token is searched for, and decoded, as the normalizer spells it.
Status NormalizeAddedTokens(TokenizerSpec& spec) {
  HEARTH_ASSIGN(const TextSteps normalizers, TextSteps::Create(spec.normalizers));
  for (AddedTokenSpec& token : spec.added_tokens) {
    if (token.normalized) {
      bool is_first = false;
      HEARTH_ASSIGN(const MarkedText normal,
                    normalizers.Normalize(MarkedText(token.content), is_first));
      token.content = normal.text();
    }
    if (token.content.empty() || token.content.size() > kMaxAddedTokenBytes) {
      return Fail(ErrorCode::kResourceExhausted, "the added token {} is not 1 to {} bytes long",
                  token.id, kMaxAddedTokenBytes);
    }
  }
  return {};
}

// Jinja reads every line ending as \n, so a template's file gives the same bytes with any of them.
std::string WithUnixLineEndings(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") result += text[i] == '\r' ? '\n' : text[i];
  }
  return result;
}

// Everything here is built in statements of its own: the order in which arguments are evaluated
// varies by compiler, and the bytes must not.
auto WriteSteps(FlatBufferBuilder& builder, std::span<const TextStep> steps) {
  std::vector<Offset<format::Step>> written;
  for (const TextStep& step : steps) {
    const auto pattern = builder.CreateString(step.pattern);
    const auto text = builder.CreateString(step.text);
    Offset<flatbuffers::Vector<uint8_t>> map;
    if (step.kind == format::StepKind::MapCharacters) {
      map = builder.CreateVector(reinterpret_cast<const uint8_t*>(step.character_map.data()),
                                 step.character_map.size());
    }
    written.push_back(
        format::CreateStep(builder, step.kind, pattern, text, step.behavior, step.invert, map));
  }
  return builder.CreateVector(written);
}

auto WriteAddedTokens(FlatBufferBuilder& builder, const TokenizerSpec& spec, bool normalized) {
  std::map<std::string_view, const AddedTokenSpec*> sorted;
  for (const AddedTokenSpec& token : spec.added_tokens) {
    if (token.normalized == normalized) sorted.emplace(token.content, &token);
  }
  std::vector<Offset<format::AddedToken>> written;
  written.reserve(sorted.size());
  for (const auto& [content, token] : sorted) {
    written.push_back(format::CreateAddedToken(builder, builder.CreateString(token->content),
                                               token->id, token->special || token->control,
                                               token->single_word, token->lstrip, token->rstrip));
  }
  return builder.CreateVector(written);
}

auto WriteBpe(FlatBufferBuilder& builder, const BpeSpec& bpe, const Vocabulary& vocabulary) {
  std::vector<Offset<format::WholeWord>> words;
  words.reserve(vocabulary.whole_words.size());
  for (const auto& [spelling, id] : vocabulary.whole_words) {
    words.push_back(format::CreateWholeWord(builder, builder.CreateString(spelling), id));
  }
  return format::CreateBpeDirect(builder, bpe.byte_level, &vocabulary.characters,
                                 &vocabulary.character_ids, &vocabulary.byte_ids, bpe.byte_fallback,
                                 vocabulary.unknown_id, bpe.fuse_unknown, &vocabulary.merge_starts,
                                 &vocabulary.merges, &words, !bpe.continuing_prefix.empty(),
                                 !bpe.end_suffix.empty());
}

Offset<format::Unigram> WriteUnigram(FlatBufferBuilder& builder, const BpeSpec& bpe,
                                     const Vocabulary& vocabulary) {
  // SentencePiece scores an unknown character this much below the rarest piece.
  constexpr double kUnknownPenalty = 10;
  if (bpe.scores.empty()) return 0;
  std::vector<double> scores;
  scores.reserve(vocabulary.whole_words.size());
  for (const auto& [spelling, id] : vocabulary.whole_words) scores.push_back(bpe.scores[id]);
  return format::CreateUnigramDirect(builder, &scores,
                                     std::ranges::min(bpe.scores) - kUnknownPenalty);
}

// The oldest version whose readers understand all of the tokenizer.
uint32_t FormatVersion(const TokenizerSpec& spec) {
  const bool maps_characters =
      std::ranges::count(spec.normalizers, format::StepKind::MapCharacters, &TextStep::kind) > 0;
  return maps_characters || !spec.bpe.scores.empty() || spec.bpe.has_affixes() ||
                 spec.decoder.drops_last_space
             ? kTextFormatVersion
             : kFirstTextFormatVersion;
}

Offset<flatbuffers::String> WriteTemplate(FlatBufferBuilder& builder,
                                          const std::optional<std::string>& source) {
  return source ? builder.CreateString(WithUnixLineEndings(*source)) : 0;
}

std::vector<std::byte> Serialize(const TokenizerSpec& spec, const Vocabulary& vocabulary) {
  FlatBufferBuilder builder;
  const auto token_bytes = builder.CreateVector(vocabulary.token_bytes);
  const auto token_starts = builder.CreateVector(vocabulary.token_starts);
  const auto bpe = WriteBpe(builder, spec.bpe, vocabulary);
  const auto normalizers = WriteSteps(builder, spec.normalizers);
  const auto pre_tokenizers = WriteSteps(builder, spec.pre_tokenizers);
  const auto raw_tokens = WriteAddedTokens(builder, spec, /*normalized=*/false);
  const auto normalized_tokens = WriteAddedTokens(builder, spec, /*normalized=*/true);
  const auto prefix = builder.CreateVector(spec.sequence_prefix);
  const auto suffix = builder.CreateVector(spec.sequence_suffix);
  const auto chat_template = WriteTemplate(builder, spec.chat_template);
  const auto tool_template = WriteTemplate(builder, spec.tool_template);
  const auto variables = builder.CreateString(spec.template_variables);
  Offset<format::WordPiece> word_piece;
  if (spec.bpe.piece_prefix) {
    word_piece = format::CreateWordPieceDirect(builder, spec.bpe.piece_prefix->c_str(),
                                               spec.bpe.longest_word);
  }
  const auto unigram = WriteUnigram(builder, spec.bpe, vocabulary);
  std::vector<format::PairToken> pair_tokens;
  pair_tokens.reserve(spec.pair.size());
  for (const auto& [id, type_id] : spec.pair) pair_tokens.emplace_back(id, type_id);
  const auto pair = builder.CreateVectorOfStructs(pair_tokens);
  auto leading_space = format::LeadingSpace::Keep;
  if (spec.decoder.drops_leading_space) leading_space = format::LeadingSpace::DropOne;
  if (spec.decoder.drops_spaces_of_first_token) {
    leading_space = format::LeadingSpace::DropInFirstToken;
  }
  format::FinishTextBuffer(
      builder, format::CreateText(builder, FormatVersion(spec), normalizers, pre_tokenizers,
                                  raw_tokens, normalized_tokens, bpe, prefix, suffix, token_starts,
                                  token_bytes, spec.decoder.byte_fallback, leading_space,
                                  chat_template, tool_template, variables, word_piece, unigram,
                                  pair, spec.decoder.drops_last_space, spec.decoder.cleans_spaces));
  const auto* bytes = reinterpret_cast<const std::byte*>(builder.GetBufferPointer());
  return {bytes, bytes + builder.GetSize()};
}

Result<CompiledText> Compile(TokenizerSpec spec) {
  HEARTH_TRY(NormalizeAddedTokens(spec));
  HEARTH_ASSIGN(const Vocabulary vocabulary, BuildVocabulary(spec));
  for (const auto* ids : {&spec.sequence_prefix, &spec.sequence_suffix}) {
    if (!ids->empty() && std::ranges::max(*ids) >= vocabulary.size) {
      return Fail(ErrorCode::kBadFile, "the post-processor adds an id outside the vocabulary");
    }
  }
  if (std::ranges::any_of(spec.pair,
                          [&](const auto& token) { return token.first >= vocabulary.size; }))
    spec.pair.clear();
  for (const auto* source : {&spec.chat_template, &spec.tool_template}) {
    if (*source) HEARTH_TRY(CheckTextSize((*source)->size(), "the chat template"));
  }
  CompiledText compiled{.bytes = Serialize(spec, vocabulary),
                        .vocabulary_size = vocabulary.size,
                        .end_tokens = std::move(spec.end_tokens),
                        .truncates_left = spec.truncates_left,
                        .joins_pairs = !spec.pair.empty(),
                        .decodes = std::move(spec.decodes)};
  for (const AddedTokenSpec& token : spec.added_tokens) {
    if (token.special) compiled.special_tokens[token.content] = token.id;
  }
  std::vector<TokenId>& ends = compiled.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());

  // Opening compiles the patterns and parses the templates, so their faults are found now.
  HEARTH_ASSIGN(const auto model, TextModel::Open(compiled.bytes));
  compiled.warnings = model->TemplateProblems();
  return compiled;
}

}  // namespace

Result<std::optional<CompiledText>> CompileText(std::span<const Path> folders,
                                                const TokenizerOverrides& overrides) {
  HEARTH_ASSIGN(std::optional<TokenizerSpec> spec, ReadTokenizerSpec(folders, overrides));
  if (!spec) return std::nullopt;
  Result<CompiledText> compiled = Compile(std::move(*spec));
  if (!compiled) return InContext("tokenizer.json", compiled.error());
  return std::move(*compiled);
}

}  // namespace hearth
