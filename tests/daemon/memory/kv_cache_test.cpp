// Idle KV, in memory and on disk.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "daemon/memory/kv_store.h"
#include "daemon/memory/snapshots.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using Tokens = std::vector<TokenId>;

constexpr size_t kSlotBytes = 64, kPageBytes = 2 * kSlotBytes * kPageTokens;

Tokens Count(TokenId first, int size) {
  Tokens tokens(size);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class KvStoreTest : public testing::Test {
 protected:
  // Each page is filled with its number.
  KvSequence Computed(const Tokens& tokens) {
    KvSequence sequence(pool_, {kPageBytes});
    Must(sequence.Reserve(static_cast<int>(tokens.size())));
    sequence.Append(tokens);
    for (int page = 0; page * kPageTokens < sequence.size(); ++page) {
      std::fill_n(sequence.page(page), kPageBytes, static_cast<std::byte>(page));
    }
    return sequence;
  }

  // A page has two rows, of 64 bytes for each token.
  IdleKv Entry(const Tokens& tokens, const KvOwner& owner, uid_t uid = 1000) {
    const int size = static_cast<int>(tokens.size());
    return {{uid, "aa"},
            Computed(tokens),
            {{owner, {size, owner == kNoConversation ? 0 : size}}},
            std::make_shared<const PageSlots>(PageSlots{{{0, 2, kSlotBytes}}})};
  }

  void Keep(const Tokens& tokens, const KvOwner& owner = kNoConversation, uid_t uid = 1000) {
    store_.Keep(Entry(tokens, owner, uid));
  }

  // Gives the first token of what goes.
  TokenId Evict() {
    const auto victim = store_.Victim();
    const TokenId first = victim->sequence.tokens()[0];
    store_.entries().erase(victim);
    return first;
  }

  KvSequence Fork(const Tokens& prompt) {
    return store_.Fork(scope_, prompt).value_or(KvSequence(pool_, {kPageBytes}));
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

TEST_F(KvStoreTest, AgreesWithAListOfAllThatWasKept) {
  std::mt19937 random(1);
  std::vector<std::pair<uid_t, Tokens>> kept;
  for (int trial = 0; trial < 600; ++trial) {
    // Mostly a part of an earlier one, of any user, and then more.
    Tokens tokens = kept.empty() ? Tokens() : kept[random() % kept.size()].second;
    tokens.resize(random() % (tokens.size() + 1));
    for (int more = 1 + static_cast<int>(random() % 40); more > 0; --more) {
      tokens.push_back(static_cast<TokenId>(random() % 2));
    }
    const uid_t uid = random() % 3;
    int64_t longest = 0;
    for (const auto& [owner, other] : kept) {
      const int64_t common = std::ranges::mismatch(tokens, other).in1 - tokens.begin();
      if (owner == uid) longest = std::max(longest, common);
    }
    const KvSequence fork = store_.Fork({uid, "aa"}, tokens).value_or(Computed({}));
    ASSERT_EQ(fork.size(), longest);
    ASSERT_EQ(fork.CommonPrefix(tokens), longest);
    Keep(tokens, random() % 4 == 0 ? std::to_string(trial) : "", uid);
    kept.emplace_back(uid, tokens);
  }
  while (!store_.entries().empty()) Evict();
  EXPECT_EQ(pool_.used_bytes(), 0);
}

TEST_F(KvStoreTest, NeverSharesAcrossUsersOrPackages) {
  const Tokens prompt = {1, 2, 3};
  Keep(prompt);
  EXPECT_FALSE(store_.Fork({1001, "aa"}, prompt));
  EXPECT_FALSE(store_.Fork({1000, "bb"}, prompt));
  EXPECT_EQ(Fork(prompt).size(), 3);
}

TEST_F(KvStoreTest, ALaterTurnReplacesTheEarlierOne) {
  Keep(Count(0, 10));
  Keep(Count(0, kPageTokens + 1));
  Keep(Count(0, 20));
  EXPECT_EQ(store_.entries().size(), 1);
  EXPECT_EQ(pool_.used_bytes(), 2 * kPageBytes);
}

TEST_F(KvStoreTest, EvictsColdPrefixesFirstAndThenWhatWasUsedLongestAgo) {
  Keep({1}, "talk");
  Keep({2});
  Keep({3});
  Fork({2});
  for (const TokenId expected : {3, 2, 1}) EXPECT_EQ(Evict(), expected);
}

TEST_F(KvStoreTest, AUserWhoFloodsItEvictsTheirOwn) {
  Keep({1}, "", 1001);
  for (const TokenId first : {2, 3, 4}) Keep(Count(first, 2 * kPageTokens));
  for (const TokenId expected : {2, 3, 4, 1}) EXPECT_EQ(Evict(), expected);
}

TEST_F(KvStoreTest, AForkSharesPagesAndOutlivesEviction) {
  Keep(Count(0, 3 * kPageTokens));
  const KvSequence fork = Fork(Count(0, kPageTokens));
  EXPECT_EQ(pool_.used_bytes(), 3 * kPageBytes);
  Evict();
  EXPECT_EQ(pool_.used_bytes(), kPageBytes);
}

TEST_F(KvStoreTest, APromptThatGoesOnFromAConversationDoesNotBecomeItsOwn) {
  Keep(Count(0, 100), "talk");
  store_.entries().front().Rewind(64);
  Keep(Count(0, 90));
  ASSERT_EQ(store_.entries().size(), 1);
  EXPECT_EQ(store_.entries().front().shares.at("talk").lasting_tokens, 64);
  EXPECT_EQ(store_.entries().front().shares.at(kNoConversation).lasting_tokens, 0);
}

TEST_F(KvStoreTest, OnlyRequestsOutsideConversationsMakeAPromptRepeated) {
  Keep(Count(0, 100), "talk");
  EXPECT_EQ(store_.RepeatedTokens(scope_, Count(0, 100)), 0);
  Keep(Count(0, 40));
  EXPECT_EQ(store_.RepeatedTokens(scope_, Count(0, 100)), 40);
}

TEST_F(KvStoreTest, AConversationLosesEveryBranchButWhatOthersHave) {
  Keep({1, 2, 3, 4}, "talk");
  Keep({1, 2, 9, 9}, "talk");
  Keep({1}, "other");
  store_.Retain(scope_, "talk", Tokens{1, 2, 7});
  EXPECT_EQ(Fork({1, 2, 3, 4}).size(), 2);
  EXPECT_EQ(Fork({1, 2, 9, 9}).size(), 2);
  store_.Retain({1000}, "talk", {});
  EXPECT_EQ(Fork({1, 2}).size(), 1);
}

class SnapshotsTest : public KvStoreTest {
 protected:
  static constexpr uint64_t kFileBytes = kPageBytes + 16;

  Snapshots Open(int pages = 100, const std::string& numerics = "f16") {
    return {folder_.path(), {pages * kFileBytes, daily_writes_}, numerics};
  }

  void Save(Snapshots& snapshots, const Tokens& tokens, bool may_evict = true,
            const KvOwner& owner = "talk", uid_t uid = 1000) {
    IdleKv entry = Entry(tokens, owner, uid);
    entry.shares[owner].lasting_tokens = entry.sequence.size();
    snapshots.Save(KvLoan(std::move(entry)), may_evict, [] { return true; });
  }

  static int Found(const Snapshots& snapshots, const Tokens& tokens,
                   const KvScope& scope = {1000, "aa"}) {
    const auto pages = snapshots.Find(scope, tokens, 0);
    return pages.empty() ? 0 : pages.back().end;
  }

  TempDir folder_;
  uint64_t daily_writes_ = 1 << 30;
};

TEST_F(SnapshotsTest, WritesOnlyNewPagesAndFindsThemAfterARestart) {
  {
    Snapshots snapshots = Open();
    Save(snapshots, Count(0, 70));
    Save(snapshots, Count(0, 100));
    EXPECT_EQ(snapshots.pages_moved(), 3 + 2);
  }
  Snapshots snapshots = Open();
  EXPECT_EQ(snapshots.bytes(), 4 * kFileBytes);
  EXPECT_EQ(Found(snapshots, Count(0, 120)), 100);
  EXPECT_EQ(Found(snapshots, Count(0, 90)), 64);
  std::vector<std::byte> page(kPageBytes);
  ASSERT_TRUE(snapshots.Read(snapshots.Find(scope_, Count(0, 100), 2).at(0).name, page));
  EXPECT_EQ(page, std::vector(kPageBytes, std::byte{2}));
}

TEST_F(SnapshotsTest, AKeyHasAllThatDecidesAPage) {
  Snapshots snapshots = Open();
  Tokens tokens = Count(0, 64);
  Save(snapshots, tokens);
  EXPECT_EQ(Found(snapshots, tokens, {1001, "aa"}), 0);
  EXPECT_EQ(Found(snapshots, tokens, {1000, "bb"}), 0);
  EXPECT_EQ(Found(Open(100, "q8"), tokens), 0);
  tokens[0] = 9;
  EXPECT_TRUE(snapshots.Find(scope_, tokens, 1).empty());
}

TEST_F(SnapshotsTest, APageUnderAnothersNameIsRefusedAndForgotten) {
  Snapshots snapshots = Open();
  Save(snapshots, Count(0, 64));
  const auto pages = snapshots.Find(scope_, Count(0, 64), 0);
  const Path any = *std::filesystem::directory_iterator(folder_.path() / "kv");
  const auto file = [&](int page) {
    return Path(any).replace_filename(pages[page].name).replace_extension(any.extension());
  };
  std::filesystem::rename(file(0), file(1));
  std::vector<std::byte> page(kPageBytes);
  for (const auto& each : pages) EXPECT_FALSE(snapshots.Read(each.name, page));
  EXPECT_EQ(snapshots.bytes(), 0);
}

TEST_F(SnapshotsTest, APageGoesWithItsLastOwner) {
  {
    Snapshots snapshots = Open();
    Save(snapshots, Count(0, 100), true, "a");
    Save(snapshots, Count(0, 64), true, "b");
    Must(snapshots.Retain({{scope_}}, "fork", Count(0, 40)));
    EXPECT_EQ(snapshots.bytes(), 4 * kFileBytes);
  }
  Snapshots snapshots = Open();
  for (const auto& [owner, left] : {std::pair("a", 64), {"b", 32}, {"fork", 0}}) {
    Must(snapshots.Retain(std::array{KvScope{1000}}, owner, {}));
    EXPECT_EQ(Found(snapshots, Count(0, 100)), left);
    EXPECT_EQ(Found(Open(), Count(0, 100)), left);
  }
  EXPECT_TRUE(is_empty(folder_.path() / "kv"));
}

TEST_F(SnapshotsTest, TheUnusedSlotsOfAPageAreWrittenAsZeros) {
  Snapshots snapshots = Open();
  Save(snapshots, Count(0, kPageTokens + 3));
  std::vector<std::byte> page(kPageBytes), expected(kPageBytes);
  ASSERT_TRUE(snapshots.Read(snapshots.Find(scope_, Count(0, 64), 1).at(0).name, page));
  for (const size_t row : {size_t{0}, kPageBytes / 2})
    std::fill_n(&expected[row], 3 * kSlotBytes, std::byte{1});
  EXPECT_EQ(page, expected);
}

TEST_F(SnapshotsTest, TheQuotaTakesTheOldestSequenceFromItsEnd) {
  Snapshots snapshots = Open(4);
  Save(snapshots, Count(0, 96));
  Save(snapshots, Count(1, 64));
  Save(snapshots, Count(2, 64), /*may_evict=*/false);
  EXPECT_EQ(Found(snapshots, Count(0, 96)), 64);
  EXPECT_EQ(Found(snapshots, Count(1, 64)), 64);
  Save(snapshots, Count(3, 200));
  EXPECT_EQ(Found(snapshots, Count(3, 200)), 128);
  EXPECT_EQ(Found(Open(1), Count(3, 200)), 32);
}

TEST_F(SnapshotsTest, TheQuotaTakesColdPrefixesFirstAndThenFromTheUserWhoHasMost) {
  Snapshots snapshots = Open(6);
  Save(snapshots, Count(0, 64), true, "talk", 1001);
  Save(snapshots, Count(1, 64), true, kNoConversation, 1001);
  Save(snapshots, Count(2, 96));
  EXPECT_EQ(Found(snapshots, Count(1, 64), {1001, "aa"}), 32);
  for (TokenId first = 3; first < 9; ++first) {
    Save(snapshots, Count(first, 200), true, std::to_string(first));
    Save(snapshots, Count(first + 10, 200), true, kNoConversation);
  }
  EXPECT_EQ(Found(snapshots, Count(0, 64), {1001, "aa"}), 64);
  EXPECT_EQ(Found(snapshots, Count(8, 200)), 4 * kPageTokens);
}

TEST_F(SnapshotsTest, PagesFromAClockThatWasAheadAreStillOlderThanNewOnes) {
  {
    Snapshots snapshots = Open(2);
    Save(snapshots, Count(0, 64));
  }
  for (const auto& file : std::filesystem::directory_iterator(folder_.path() / "kv"))
    last_write_time(file.path(), file.last_write_time() + std::chrono::days(400));
  Snapshots snapshots = Open(2);
  Save(snapshots, Count(1, 64));
  EXPECT_EQ(Found(snapshots, Count(1, 64)), 64);
}

TEST_F(SnapshotsTest, TheDailyWritesOutlastARestartAndKeepHalfForConversations) {
  daily_writes_ = 6 * kFileBytes;
  {
    Snapshots snapshots = Open();
    Save(snapshots, Count(0, 320), true, kNoConversation);
    EXPECT_EQ(snapshots.written_bytes(), 3 * kFileBytes);
  }
  Snapshots snapshots = Open();
  Save(snapshots, Count(1, 320));
  EXPECT_EQ(Found(snapshots, Count(1, 320)), 3 * kPageTokens);
}

TEST_F(SnapshotsTest, PagesThatAreTakenBackAreFreeAtOnceAndEndTheSave) {
  Snapshots snapshots = Open();
  KvLoan loan(Entry(Count(0, 320), "talk"));
  snapshots.Save(loan, true, [&] {
    if (snapshots.pages_moved() < 2) return true;
    loan.TakeBack();
    EXPECT_EQ(pool_.used_bytes(), 0);
    return true;
  });
  EXPECT_EQ(Found(snapshots, Count(0, 320)), 2 * kPageTokens);
}

TEST(WriteBudget, FillsWithUptimeUpToOneDay) {
  constexpr double kHour = 3600;
  const TempDir folder;
  Uptime now{"first", 100 * kHour};
  const auto open = [&] {
    return WriteBudget(folder.path() / "budget", 2400, [&] { return now; });
  };
  const auto expect_left = [](WriteBudget&& budget, uint64_t bytes) {
    EXPECT_TRUE(budget.Allows(bytes - 1, true));
    EXPECT_FALSE(budget.Allows(bytes + 1, true));
    budget.Spend(bytes);
    budget.Store();
  };
  expect_left(open(), 2400);
  now.seconds += 3 * kHour;
  expect_left(open(), 300);
  now = {"second", kHour};
  expect_left(open(), 100);
  now.seconds += 1000 * kHour;
  expect_left(open(), 2400);
}

}  // namespace
}  // namespace hearth
