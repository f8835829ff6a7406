#include "engine/text/tokenizer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/text/added_tokens.h"
#include "engine/text/bpe.h"
#include "engine/text/detokenizer.h"
#include "engine/text/limits.h"
#include "engine/text/text_generated.h"
#include "engine/text/text_steps.h"
#include "engine/text/unicode.h"
#include "engine/text/unigram.h"
#include "engine/text/word_pieces.h"

namespace hearth {
namespace {

static_assert(std::endian::native == std::endian::little, "the tables are read in place");

using text_format::LeadingSpace;

template <class T>
std::span<const T> View(const flatbuffers::Vector<T>* vector) {
  return {vector->data(), vector->size()};
}

Result<TextSteps> OpenSteps(
    const flatbuffers::Vector<flatbuffers::Offset<text_format::Step>>& stored) {
  std::vector<TextStep> steps;
  for (const text_format::Step* step : stored) {
    steps.push_back({step->kind(), step->pattern()->str(), step->text()->str(), step->behavior(),
                     step->invert()});
    if (const auto* map = step->character_map())
      steps.back().character_map.assign(map->begin(), map->end());
    if (steps.size() > kMaxTextSteps) break;  // Enough for Create to refuse.
  }
  return TextSteps::Create(steps);
}

BpeTables ViewBpe(const text_format::Bpe& bpe) {
  return {.byte_level = bpe.byte_level(),
          .characters = View(bpe.characters()),
          .character_ids = View(bpe.character_ids()),
          .byte_ids = View(bpe.byte_ids()),
          .byte_fallback = bpe.byte_fallback(),
          .unknown_id = bpe.unknown_id(),
          .fuse_unknown = bpe.fuse_unknown(),
          .merge_starts = View(bpe.merge_starts()),
          .merges = View(bpe.merges()),
          .marks_continuation = bpe.marks_continuation(),
          .marks_end = bpe.marks_end()};
}

bool IsValid(const text_format::Text& text) {
  const std::span<const uint32_t> starts = View(text.token_starts());
  if (starts.empty() || starts.size() - 1 > kMaxTokens) return false;
  const int size = static_cast<int>(starts.size()) - 1;
  const auto is_id = [&](TokenId id) { return id >= 0 && id < size; };
  const auto& words = *text.bpe()->whole_words();
  // The verifier checks only that a vector's length is aligned.
  const auto merges = reinterpret_cast<uintptr_t>(text.bpe()->merges()->Data());
  const text_format::WordPiece* pieces = text.word_piece();
  if (pieces != nullptr &&
      (pieces->longest_word() > kMaxWordPieceLength || !is_id(text.bpe()->unknown_id()) ||
       !IsValidUtf8(pieces->prefix()->string_view())))
    return false;
  if (const auto* pair = text.pair()) {
    const auto is_known = [&](auto* token) {
      return token->id() >= kSecondText && token->id() < size;
    };
    if (pair->size() > kMaxPairTokens || !std::all_of(pair->begin(), pair->end(), is_known))
      return false;
  }
  if (text.unigram() != nullptr && !IsValidUnigram(*text.bpe(), *text.unigram())) return false;
  return (merges % alignof(uint64_t) == 0 || text.bpe()->merges()->size() == 0) &&
         std::ranges::is_sorted(starts) && starts.back() == text.token_bytes()->size() &&
         ViewBpe(*text.bpe()).IsValid(size) &&
         std::ranges::all_of(View(text.sequence_prefix()), is_id) &&
         std::ranges::all_of(View(text.sequence_suffix()), is_id) &&
         std::all_of(words.begin(), words.end(), [&](auto* word) { return is_id(word->id()); }) &&
         text.leading_space() <= LeadingSpace::MAX;
}

}  // namespace

struct Tokenizer::Tables {
  const text_format::Text* text = nullptr;
  TextSteps normalizers;
  TextSteps pre_tokenizers;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  BpeTables bpe;
};

Tokenizer::Tokenizer(std::unique_ptr<const Tables> tables) : tables_(std::move(tables)) {}
Tokenizer::~Tokenizer() = default;

Result<std::unique_ptr<const Tokenizer>> Tokenizer::Open(const text_format::Text& text) {
  if (!IsValid(text)) return Fail(ErrorCode::kBadFile, "the tokenizer's tables are damaged");
  const int size = static_cast<int>(text.token_starts()->size()) - 1;
  auto tables = std::make_unique<Tables>();
  tables->text = &text;
  tables->bpe = ViewBpe(*text.bpe());
  HEARTH_ASSIGN(tables->normalizers, OpenSteps(*text.normalizers()));
  HEARTH_ASSIGN(tables->pre_tokenizers, OpenSteps(*text.pre_tokenizers()));
  HEARTH_ASSIGN(tables->raw_tokens, AddedTokens::Open(*text.raw_tokens(), size));
  HEARTH_ASSIGN(tables->normalized_tokens, AddedTokens::Open(*text.normalized_tokens(), size));
  return std::unique_ptr<const Tokenizer>(new Tokenizer(std::move(tables)));
}

int Tokenizer::vocabulary_size() const {
  return static_cast<int>(tables_->text->token_starts()->size()) - 1;
}

Result<std::vector<TokenId>> Tokenizer::Encode(const MarkedText& text) const {
  HEARTH_TRY(CheckTextSize(text.size(), "the text"));
  HEARTH_TRY(CheckUtf8(text.text(), "the text"));
  std::vector<TokenId> ids;
  BpeEncoder bpe(tables_->bpe);
  const TextSteps::WordSink encode_word = [&](std::string_view word) {
    if (const text_format::WordPiece* pieces = tables_->text->word_piece()) {
      EncodeWordPieces(*tables_->text->bpe(), *pieces, word, ids);
    } else if (const text_format::Unigram* unigram = tables_->text->unigram()) {
      EncodeUnigram(*tables_->text->bpe(), *unigram, word, ids);
    } else if (const TokenId id = FindWholeWord(*tables_->text->bpe(), word); id != kNoToken) {
      ids.push_back(id);
    } else {
      bpe.Encode(word, ids);
    }
  };
  for (const AddedTokens::Piece& raw : tables_->raw_tokens.Split(text)) {
    if (raw.id != kNoToken) {
      ids.push_back(raw.id);
      continue;
    }
    bool is_first = raw.begin == 0;
    HEARTH_ASSIGN(const MarkedText normal,
                  tables_->normalizers.Normalize(text.Slice(raw.begin, raw.end), is_first));
    for (const AddedTokens::Piece& piece : tables_->normalized_tokens.Split(normal)) {
      if (piece.id != kNoToken) {
        ids.push_back(piece.id);
        continue;
      }
      HEARTH_TRY(tables_->pre_tokenizers.SplitIntoWords(
          std::string_view(normal.text()).substr(piece.begin, piece.end - piece.begin),
          is_first && piece.begin == 0, encode_word));
    }
  }
  return ids;
}

void Tokenizer::AddSequenceTokens(std::vector<TokenId>& ids) const {
  const std::span<const TokenId> prefix = View(tables_->text->sequence_prefix());
  const std::span<const TokenId> suffix = View(tables_->text->sequence_suffix());
  if (ids.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), ids.begin())) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
  ids.insert(ids.end(), suffix.begin(), suffix.end());
}

TokenPair Tokenizer::JoinPair(std::span<const TokenId> first,
                              std::span<const TokenId> second) const {
  TokenPair pair;
  if (tables_->text->pair() == nullptr) return pair;
  for (const text_format::PairToken* token : *tables_->text->pair()) {
    const TokenId id = token->id();
    const std::span ids = id == kFirstText ? first : id == kSecondText ? second : std::span(&id, 1);
    pair.ids.insert(pair.ids.end(), ids.begin(), ids.end());
    pair.type_ids.resize(pair.ids.size(), static_cast<uint8_t>(token->type_id()));
  }
  return pair;
}

bool Tokenizer::drops_last_space() const { return tables_->text->drops_last_space(); }

bool Tokenizer::cleans_spaces() const { return tables_->text->cleans_spaces(); }

std::string Tokenizer::Decode(std::span<const TokenId> ids) const {
  std::string text;
  Detokenizer detokenizer(*this, /*continues_text=*/false);
  for (const TokenId id : ids) detokenizer.Push(id, text);
  detokenizer.Flush(text);
  return text;
}

std::string_view Tokenizer::TokenBytes(TokenId id) const {
  if (id < 0 || id >= vocabulary_size()) return {};
  const std::span<const uint32_t> starts = View(tables_->text->token_starts());
  const auto* bytes = reinterpret_cast<const char*>(tables_->text->token_bytes()->data());
  return {bytes + starts[id], starts[id + 1] - starts[id]};
}

bool Tokenizer::IsFallbackByte(TokenId id) const {
  const std::string_view bytes = TokenBytes(id);
  return tables_->text->decodes_byte_runs() && bytes.size() == 1 &&
         tables_->bpe.byte_ids[static_cast<unsigned char>(bytes[0])] == id;
}

std::string Tokenizer::FirstTokenBytes(TokenId id) const {
  std::string bytes(TokenBytes(id));
  const LeadingSpace rule = tables_->text->leading_space();
  if (rule == LeadingSpace::DropOne && bytes.starts_with(' ')) bytes.erase(0, 1);
  if (rule == LeadingSpace::DropInFirstToken && !IsFallbackByte(id)) std::erase(bytes, ' ');
  return bytes;
}

}  // namespace hearth
