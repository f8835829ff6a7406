#include "daemon/scheduler/conversations.h"

namespace hearth {

Result<std::span<const TokenId>> Conversations::History(uid_t uid, const ConversationKey& key,
                                                        const std::string& package_hash) {
  const auto& conversations = by_uid_[uid];
  const auto found = conversations.find(key);
  if (found == conversations.end()) {
    if (conversations.size() < kMaxPerUid) return std::span<const TokenId>();
    return Fail(ErrorCode::kResourceExhausted, "a user may have at most {} conversations",
                kMaxPerUid);
  }
  if (found->second.package_hash != package_hash) {
    return Fail(ErrorCode::kInvalidArgument,
                "model '{}' was replaced after conversation '{}' began; start another conversation",
                key.model, key.id);
  }
  return std::span<const TokenId>(found->second.tokens);
}

void Conversations::Record(uid_t uid, const ConversationKey& key, const std::string& package_hash,
                           std::span<const TokenId> tokens) {
  by_uid_[uid][key] = {package_hash, {tokens.begin(), tokens.end()}};
}

}  // namespace hearth
