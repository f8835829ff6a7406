#include "tools/gateway/blocks.h"

namespace hearth::gateway {

void BlockWriter::Add(Block::Kind kind, const std::string& more, const client::ToolCall& call) {
  if (more.empty() && kind != Block::kCall) return;
  if (!open_ || open_->kind != kind || open_->call_id != call.id) {
    if (open_) Close(*open_);
    open_ = Block{kind, open_ ? open_->index + 1 : 0, "", call.id, call.name};
    Open(*open_);
  }
  open_->text += more;
  if (!more.empty()) Grow(*open_, more);
}

Piece BlockWriter::Write(Completion& completion) {
  Piece last;
  completion.Read(0, [&](const Piece& piece) {
    auto part = piece.call_parts.begin();
    // The rest of an open call came before any text of the same piece.
    for (; part != piece.call_parts.end() && open_ && open_->call_id == part->id; ++part)
      Add(Block::kCall, part->arguments, *part);
    if (!drops_reasoning_) Add(Block::kReasoning, piece.reasoning);
    Add(Block::kText, piece.text);
    for (; part != piece.call_parts.end(); ++part) Add(Block::kCall, part->arguments, *part);
    if (!piece.reasoning.empty()) reasoning_tokens_ += piece.tokens.size();
    if (piece.is_last()) last = piece;
  });
  is_cut_ = last.finish.reason == HEARTH_FINISH_LENGTH;
  if (open_) Close(*open_);
  return last;
}

}  // namespace hearth::gateway
