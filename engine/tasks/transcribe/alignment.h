// Finds when each token of a transcript was spoken, as OpenAI's Whisper does. The decoder reads the
// text once more, and a path through the attention of its alignment heads pairs the tokens with the
// encoder's positions.
#pragma once

#include <span>
#include <vector>

#include "engine/model/speech_decoder.h"

namespace hearth {

// Times are in samples from the start of the audio window.
struct TimedToken {
  TokenId token;
  float probability;
  int start = 0;
  int end = 0;
};

Status CheckTimesWords(const SpeechModel& model);

// Dynamic time warping. Returns the column at which each row begins, on the path from the first
// element of `scores` to the last that has the highest sum. Each move is right, down or both.
std::vector<int> WarpRows(std::span<const float> scores, int columns);

class Alignment {
 public:
  // `model` must pass CheckTimesWords. `prompt` ends with the token for "no timestamps", and
  // `positions` of the encoder's have the text's audio. The references must outlive the result.
  static Result<Alignment> Start(const SpeechModel& model, const SpeechDecoder& decoder,
                                 std::span<const TokenId> prompt, std::span<const TokenId> text,
                                 int positions, const OpContext& context, PagePool& pages);

  bool done() const { return next_head_ == heads_.size(); }
  // Runs the decoder on a few tokens, or adds one head's attention.
  Status Step();

  // Call once done() is true. The position at which each token starts, and then the text's end.
  std::vector<int> Starts() const;

  size_t page_bytes() const { return sequence_.bytes(); }

 private:
  struct Head {
    int layer;
    int index;
  };

  Alignment(const SpeechModel& model, const SpeechDecoder& decoder, OpContext context,
            PagePool& pages);

  int rows() const { return static_cast<int>(tokens_.size()); }
  Status ReadTokens();
  Result<Tensor> AttentionOf(const Head& head) const;

  const std::vector<PageLayout::Layer>& layers_;
  const KvType kv_type_;
  const SpeechDecoder& decoder_;
  const OpContext context_;
  KvSequence sequence_;
  std::vector<Head> heads_;
  size_t next_head_ = 0;

  std::vector<TokenId> tokens_;
  int first_row_ = 0;  // The one that predicts the text's first token.
  int text_tokens_ = 0;
  int positions_ = 0;
  std::vector<Tensor> queries_;  // [rows, width] for each layer that has one of the heads.
  Tensor scores_;                // [rows, positions], summed over the heads.
};

}  // namespace hearth
