// The tokens of named conversations. Their KV is in the KvStore like any other, so evicting it
// costs a recompute and loses nothing. Belongs to the scheduler's thread.
#pragma once

#include <sys/types.h>

#include <compare>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"

namespace hearth {

struct ConversationKey {
  std::string model;
  std::string id;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads a defaulted comparison.
  auto operator<=>(const ConversationKey&) const = default;
};

class Conversations {
 public:
  static constexpr size_t kMaxPerUid = 4096;

  // The tokens so far, until the next Record; none for a new conversation. Refuses a new one past
  // the limit, and one that another package began, whose ids may mean other text.
  Result<std::span<const TokenId>> History(uid_t uid, const ConversationKey& key,
                                           const std::string& package_hash);

  void Record(uid_t uid, const ConversationKey& key, const std::string& package_hash,
              std::span<const TokenId> tokens);

 private:
  struct Conversation {
    std::string package_hash;
    std::vector<TokenId> tokens;
  };

  std::map<uid_t, std::map<ConversationKey, Conversation>> by_uid_;
};

}  // namespace hearth
