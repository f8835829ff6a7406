#include "daemon/conversations/conversation_store.h"

#include <gtest/gtest.h>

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
  EXPECT_TRUE(store.CheckRoomFor(key));
  Must(store.Append(key, Turns(1, 1000)));
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 1000 bytes", MessageOf(store.CheckRoomFor(key)));
  EXPECT_TRUE(store.CheckRoomFor({1001, "model", "a"}));
  Must(store.Rewind(key, -1));
  EXPECT_TRUE(store.CheckRoomFor(key));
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

}  // namespace
}  // namespace hearth
