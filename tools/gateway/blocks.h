// An answer as a list of blocks that open, grow and close in turn, as OpenAI's Responses and
// Anthropic's Messages have it.
#pragma once

#include "tools/gateway/completion.h"

namespace hearth::gateway {

struct Block {
  enum Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind;
  size_t index;
  std::string text;  // For a call, its arguments.
  std::string call_id;
  std::string name;
};

class BlockWriter {
 public:
  explicit BlockWriter(bool drops_reasoning = false) : drops_reasoning_(drops_reasoning) {}
  virtual ~BlockWriter() = default;

  // Reads the first choice. Returns its last piece.
  Piece Write(Completion& completion);

 protected:
  // To within one event of the daemon, which may hold both reasoning and text.
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  // Whether the answer ran out of tokens. Known when its last block closes.
  bool is_cut() const { return is_cut_; }

  virtual void Open(const Block& block) = 0;
  virtual void Grow(const Block& block, const std::string& more) = 0;
  virtual void Close(const Block& block) = 0;

 private:
  void Add(Block::Kind kind, const std::string& more, const client::ToolCall& call = {});

  const bool drops_reasoning_;
  std::optional<Block> open_;
  size_t reasoning_tokens_ = 0;
  bool is_cut_ = false;
};

}  // namespace hearth::gateway
