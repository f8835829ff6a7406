#include "daemon/conversations/conversation_store.h"

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <random>

#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using testing::IsSubstring;

std::vector<stored::Turn> Turns(int count, size_t bytes = 1, int first_kept = 0) {
  stored::Turn turn;
  turn.add_messages()->set_content(std::string(bytes, 'a'));
  turn.set_first_kept(first_kept);
  std::vector<stored::Turn> turns(count, turn);
  return turns;
}

TEST(ConversationStore, LimitsEachUsersCountAndBytes) {
  const TempDir folder;
  auto store = Must(
      ConversationStore::Open(folder.path(), {.conversations_per_uid = 2, .bytes_per_uid = 1000}));
  const ConversationKey key{1000, "model", "a"};
  Must(store.Append(key, Turns(1)));
  Must(store.Fork(key, "b"));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 2 conversations", MessageOf(store.Fork(key, "c")));
  EXPECT_TRUE(store.MakeRoomFor(key));
  Must(store.Append(key, Turns(1, 1000)));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 1000 bytes", MessageOf(store.MakeRoomFor(key)));
  EXPECT_TRUE(store.MakeRoomFor({1001, "model", "a"}));
  Must(store.Rewind(key, -1));
  EXPECT_TRUE(store.MakeRoomFor(key));
  Must(store.Delete({1000, "model", "b"}));
  Must(store.Append(key, Turns(1, 600)));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 1000 bytes", MessageOf(store.Fork(key, "b")));
}

TEST(ConversationStore, LoadsOnlyWhatIsInTheContextUntilARewindBringsItBack) {
  const TempDir folder;
  auto store = Must(ConversationStore::Open(folder.path()));
  const ConversationKey key{1000, "model", "'; DROP TABLE turns; --"};
  Must(store.Append(key, Turns(5)));
  Must(store.Append(key, Turns(1, 1, /*first_kept=*/4)));
  EXPECT_EQ(Must(store.Load(key)).kept.size(), 2);
  Must(store.Rewind(key, 5));
  EXPECT_EQ(Must(store.Load(key)).kept.size(), 5);
}

TEST(ConversationStore, ARollingConversationGoesOnForEverAndBlocksNoOther) {
  const TempDir folder;
  auto store = Must(ConversationStore::Open(folder.path(), {.bytes_per_uid = 20'000}));
  const ConversationKey key{1000, "model", "kiosk"};
  for (int number = 0; number < 100; ++number) {
    Must(store.MakeRoomFor(key));
    Must(store.Append(key, Turns(1, 1000, /*first_kept=*/std::max(0, number - 3))));
    Must(store.MakeRoomFor({1000, "model", "other"}));
  }
  EXPECT_EQ(Must(store.Load(key)).kept.size(), 4);
  EXPECT_PRED_FORMAT2(IsSubstring, "were pruned", MessageOf(store.Rewind(key, 50)));
  while (store.Rewind(key, -1)) {
  }
  const History oldest = Must(store.Load(key));
  EXPECT_GT(oldest.turns, 75);
  EXPECT_EQ(oldest.kept.size(), 1);
  Must(store.Rewind(key, 1));
  Must(store.Append(key, Turns(2)));
  EXPECT_EQ(Must(store.Load(key)).kept.size(), 3);
}

TEST(ConversationStore, NothingIsPrunedForAForkOrForATurnThatIsRefusedAllTheSame) {
  const TempDir folder;
  auto store = Must(ConversationStore::Open(folder.path(), {.bytes_per_uid = 20'000}));
  const ConversationKey key{1000, "model", "kiosk"};
  Must(store.Append(key, Turns(10, 1000)));
  Must(store.Append(key, Turns(1, 1000, /*first_kept=*/9)));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 20000 bytes", MessageOf(store.Fork(key, "copy")));
  Must(store.Append({1000, "model", "large"}, Turns(1, 30'000)));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 20000 bytes", MessageOf(store.MakeRoomFor(key)));
  EXPECT_EQ(Must(store.Load(key, 9)).kept.size(), 9);
}

TEST(ConversationStore, DeletingGivesTheSpaceBackWhoeverMadeTheFile) {
  for (const char* mode : {"FULL", "NONE"}) {
    const TempDir folder;
    const Path file = folder.path() / "conversations.sqlite";
    Must(ConversationStore::Open(folder.path()));
    sqlite3* plain = nullptr;
    sqlite3_open(file.c_str(), &plain);
    const std::string sql = fmt::format("PRAGMA auto_vacuum = {}; VACUUM", mode);
    EXPECT_EQ(sqlite3_exec(plain, sql.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(plain);
    auto store = Must(ConversationStore::Open(folder.path()));
    Must(store.Append({1000, "model", "large"}, Turns(40, 500'000)));
    Must(store.Append({1000, "model", "small"}, Turns(3)));
    EXPECT_GT(file_size(file), 20'000'000);
    Must(store.Delete({1000, "model", "large"}));
    EXPECT_LT(file_size(file) + file_size(Path(file) += "-wal"), 100'000) << mode;
    EXPECT_EQ(Must(store.Load({1000, "model", "small"})).turns, 3);
    Must(store.Check());
  }
}

class ErasureTest : public testing::Test {
 protected:
  static constexpr int kConversations = 200;

  static std::string Secret(int number) { return fmt::format("<secret {:03}>", number); }
  static ConversationKey Key(int number) { return {1000, "model", Secret(number)}; }

  // Of mixed sizes and owners, so that sqlite moves rows between pages.
  std::vector<std::pair<int, stored::Turn>> MixedTurns() {
    std::vector<std::pair<int, stored::Turn>> turns(3000);
    for (auto& [number, turn] : turns) {
      number = static_cast<int>(random_() % kConversations);
      std::string& text = *turn.add_messages()->mutable_content();
      for (auto count = 2 + random_() % (random_() % 20 == 0 ? 900 : 70); count > 0; --count)
        text += Secret(number);
    }
    return turns;
  }

  bool IsInAFile(const std::string& text) const {
    for (const auto& file : std::filesystem::directory_iterator(folder_.path())) {
      if (file.path().filename() == "reserve") continue;  // It is never written to.
      if (Must(ReadFile(file.path())).find(text) != std::string::npos) return true;
    }
    return false;
  }

  ConversationStore Filled() {
    auto store = Must(ConversationStore::Open(folder_.path()));
    std::map<int, std::vector<stored::Turn>> pending;
    for (auto& [number, turn] : MixedTurns()) {
      pending[number].push_back(turn);
      if (pending[number].size() == 2)
        Must(store.Append(Key(number), std::exchange(pending[number], {})));
    }
    return store;
  }

  const TempDir folder_;
  std::mt19937 random_{1};
};

TEST_F(ErasureTest, NoFileKeepsADeletedTurnOrName) {
  ConversationStore store = Filled();
  for (int number = 0; number < kConversations; ++number) {
    ASSERT_TRUE(IsInAFile(Secret(number)));
    Must(store.Load(Key(number)));
    Must(store.Delete(Key(number)));
    Must(store.Append({1001, "model", "later"}, Turns(1)));
    EXPECT_FALSE(IsInAFile(Secret(number))) << Secret(number);
  }
  Must(store.Check());
}

TEST_F(ErasureTest, TheFirstDeletionAlsoClearsWhatPlainSqliteLeft) {
  constexpr int kDeleted = 150;
  const auto left = [&] {
    int count = 0;
    for (int number = 0; number < kDeleted; ++number) count += IsInAFile(Secret(number)) ? 1 : 0;
    return count;
  };
  Filled();
  sqlite3* plain = nullptr;
  sqlite3_open((folder_.path() / "conversations.sqlite").c_str(), &plain);
  for (int number = 0; number < kDeleted; ++number) {
    const std::string sql = fmt::format(
        "PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;"
        "DELETE FROM turns WHERE conversation = (SELECT row FROM conversations WHERE id = '{0}');"
        "DELETE FROM conversations WHERE id = '{0}'",
        Secret(number));
    EXPECT_EQ(sqlite3_exec(plain, sql.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
  }
  sqlite3_close(plain);
  auto store = Must(ConversationStore::Open(folder_.path()));
  ASSERT_GT(left(), 0);
  Must(store.DeleteAll(1001));
  EXPECT_EQ(left(), 0);
  Must(store.Check());
}

}  // namespace
}  // namespace hearth
