// Names the blocks of a sequence on disk. A name is the user's uid and a hash of everything that
// determines the block's contents.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/base/token.h"
#include "engine/kernels/kv_layout.h"
#include "engine/state/sequence_layout.h"

namespace hearth {

struct SavedBlock {
  std::string name;
  BlockKind kind;
  int end;  // The length of the prefix that it was computed from.

  int page() const { return (end - 1) / kPageTokens; }
  int tokens_in_page() const { return end - page() * kPageTokens; }
};

class BlockNames {
 public:
  // `seed` starts with "UID-", and identifies everything but the tokens. `tokens` must outlive
  // this.
  BlockNames(std::string seed, std::span<const TokenId> tokens);

  // The block of that kind after the first `end` tokens. A page then holds only the tokens before
  // `end`.
  SavedBlock At(BlockKind kind, int end) const;

  // The blocks that a sequence needs to go on from `position`, apart from the pages before
  // `first_page`. The last one ends at `position`. If the layout needs checkpoints, that is the
  // state, which marks the checkpoint even if it is empty.
  std::vector<SavedBlock> ToGoOnFrom(int position, const SequenceLayout& layout,
                                     int first_page = 0) const;

 private:
  std::span<const TokenId> tokens_;
  std::vector<std::string> before_page_;  // For each page, the name that stands for all before it.
};

}  // namespace hearth
