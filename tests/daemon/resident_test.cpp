// What the daemon keeps between requests: idle KV, and conversations.
#include <gtest/gtest.h>

#include <numeric>

#include "daemon/scheduler/conversations.h"
#include "daemon/scheduler/kv_store.h"
#include "tests/support/results.h"

namespace hearth {
namespace {

using Tokens = std::vector<TokenId>;

constexpr size_t kPageBytes = 4096;

Tokens Count(TokenId first, int size) {
  Tokens tokens(size);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class KvStoreTest : public testing::Test {
 protected:
  void Keep(const Tokens& tokens) {
    KvSequence sequence(pool_, kPageBytes);
    Must(sequence.Reserve(static_cast<int>(tokens.size())));
    sequence.Append(tokens);
    store_.Keep(scope_, std::move(sequence));
  }

  KvSequence Fork(const Tokens& prompt) {
    return store_.Fork(scope_, prompt).value_or(KvSequence(pool_, kPageBytes));
  }

  PagePool pool_;
  KvStore store_;
  const KvScope scope_{1000, "aa"};
};

TEST_F(KvStoreTest, ForksTheLongestPrefix) {
  Keep({1, 2, 3, 4});
  Keep({1, 2, 9});
  EXPECT_EQ(Fork({1, 2, 3, 7, 8}).size(), 3);
  EXPECT_EQ(Fork({1, 2, 9, 9}).size(), 3);
  EXPECT_EQ(Fork({2, 3}).size(), 0);
  EXPECT_EQ(Fork({1, 2, 3, 4, 5}).size(), 4) << "a fork must leave its source whole";
}

TEST_F(KvStoreTest, NeverSharesAcrossUsersOrPackages) {
  const Tokens prompt = {1, 2, 3};
  Keep(prompt);
  EXPECT_FALSE(store_.Fork({1001, "aa"}, prompt));
  EXPECT_FALSE(store_.Fork({1000, "bb"}, prompt));
  store_.DropPackage("bb");
  EXPECT_EQ(Fork(prompt).size(), 3);
  store_.DropPackage("aa");
  EXPECT_EQ(pool_.used_bytes(), 0);
}

TEST_F(KvStoreTest, ALaterTurnReplacesTheEarlierOne) {
  Keep(Count(0, 10));
  Keep(Count(0, kPageTokens + 1));
  Keep(Count(0, 20));
  EXPECT_EQ(store_.size(), 1);
  EXPECT_EQ(pool_.used_bytes(), 2 * kPageBytes);
}

TEST_F(KvStoreTest, EvictsWhatWasUsedLongestAgo) {
  Keep({1});
  Keep({2});
  Keep({3});
  Fork({1});
  ASSERT_TRUE(store_.EvictOne());
  EXPECT_EQ(Fork({2}).size(), 0);
  EXPECT_EQ(Fork({1}).size(), 1);
  EXPECT_EQ(Fork({3}).size(), 1);
}

TEST_F(KvStoreTest, AForkSharesPagesAndOutlivesEviction) {
  Keep(Count(0, 3 * kPageTokens));
  const KvSequence fork = Fork(Count(0, kPageTokens));
  EXPECT_EQ(pool_.used_bytes(), 3 * kPageBytes);
  EXPECT_TRUE(store_.EvictOne());
  EXPECT_FALSE(store_.EvictOne());
  EXPECT_EQ(pool_.used_bytes(), kPageBytes);
}

TEST_F(KvStoreTest, HoldsABoundedNumberOfSequences) {
  for (size_t token = 0; token <= KvStore::kMaxSequences; ++token) {
    Keep({static_cast<TokenId>(token)});
  }
  EXPECT_EQ(store_.size(), KvStore::kMaxSequences);
  EXPECT_EQ(Fork({0}).size(), 0);
}

TEST(Conversations, BelongToOneUserAndOnePackage) {
  Conversations conversations;
  conversations.Record(1000, {"model", "id"}, "aa", Count(0, 3));
  EXPECT_EQ(Must(conversations.History(1000, {"model", "id"}, "aa")).size(), 3);
  EXPECT_TRUE(Must(conversations.History(1001, {"model", "id"}, "aa")).empty());
  EXPECT_TRUE(Must(conversations.History(1000, {"other", "id"}, "aa")).empty());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "was replaced",
                      MessageOf(conversations.History(1000, {"model", "id"}, "bb")));
}

TEST(Conversations, AreLimitedForEachUser) {
  Conversations conversations;
  for (size_t id = 0; id < Conversations::kMaxPerUid; ++id) {
    conversations.Record(1000, {"model", std::to_string(id)}, "aa", Count(0, 1));
  }
  EXPECT_FALSE(conversations.History(1000, {"model", "new"}, "aa"));
  EXPECT_TRUE(conversations.History(1000, {"model", "0"}, "aa"));
  EXPECT_TRUE(conversations.History(1001, {"model", "new"}, "aa"));
}

}  // namespace
}  // namespace hearth
