#include <fcntl.h>
#include <gtest/gtest.h>
#include <xxhash.h>

#include <random>

#include "daemon/backup/backup_file.h"
#include "daemon/conversations/conversation_store.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using testing::IsSubstring;

// By uid and id: a conversation's records.
using Exported = std::map<std::string, std::string>;

class Exporter {
 public:
  explicit Exporter(ConversationStore& store) : store_(store) {
    Must(store.BeginExport([this](const stored::Record& record) {
      if (record.has_conversation()) {
        name_ = fmt::format("{} {}", record.conversation().uid(), record.conversation().id());
        EXPECT_FALSE(exported_.contains(name_));
      }
      exported_[name_] += record.SerializeAsString();
      return rules_.Check(record);
    }));
  }

  Exported Finish() {
    while (!Must(store_.ContinueExport(1 << 20))) {
    }
    store_.EndExport();
    EXPECT_FALSE(rules_.awaits_more());
    return exported_;
  }

 private:
  ConversationStore& store_;
  RecordRules rules_;
  std::string name_;
  Exported exported_;
};

// It may be refused, as a fork to a name that is taken is. The low limit makes turns be pruned.
void ChangeAtRandom(ConversationStore& store, std::minstd_rand& random) {
  const auto any_id = [&] { return std::to_string(random() % 4); };
  const ConversationKey key{static_cast<uid_t>(random() % 2), "model", any_id()};
  const auto choice = random() % 16;
  if (choice == 0) return static_cast<void>(store.DeleteAll(key.uid));
  if (choice < 3) return static_cast<void>(store.Delete(key));
  if (choice < 5) return static_cast<void>(store.Rewind(key, -1));
  if (choice < 7) return static_cast<void>(store.Fork(key, any_id()));
  stored::Turn turn;
  turn.add_messages()->set_content(std::to_string(random()) + std::string(100, 'a'));
  turn.set_first_kept(Must(store.Load(key)).turns + 1);
  if (store.MakeRoomFor(key)) Must(store.Append(key, std::vector(3, turn)));
}

TEST(ConversationSnapshot, IsOfOneMomentWhateverChangesMeanwhile) {
  const TempDir folder;
  auto store = Must(ConversationStore::Open(folder.path(), {.bytes_per_uid = 1500}));
  std::minstd_rand random(1);
  for (int round = 0; round < 60; ++round) {
    const Exported expected = Exporter(store).Finish();
    Exporter exporter(store);
    for (int change = 0; change < 8; ++change) {
      Must(store.ContinueExport(static_cast<int64_t>(random() % 3000)));
      ChangeAtRandom(store, random);
    }
    ASSERT_EQ(exporter.Finish(), expected) << round;
  }
}

TEST(ConversationStore, AnImportThatFailsLeavesTheOldConversation) {
  const TempDir folder;
  auto store = Must(ConversationStore::Open(folder.path()));
  Must(store.Append({7, "model", "a"}, std::vector<stored::Turn>(2)));
  const Exported before = Exporter(store).Finish();
  stored::ConversationHead head;
  head.set_uid(7);
  head.set_model("model");
  head.set_id("a");
  head.set_turns(50);
  int number = 0;
  const auto next_turn = [&]() -> Result<stored::NumberedTurn> {
    if (number == 40) return Fail(ErrorCode::kIo, "unplugged");
    stored::NumberedTurn turn;
    turn.set_number(number++);
    turn.set_turn(std::string(20'000, 'z'));
    return turn;
  };
  EXPECT_EQ(MessageOf(store.Import({head, 1'000'000, 20'000, next_turn})), "unplugged");
  EXPECT_EQ(Exporter(store).Finish(), before);
  for (const auto& file : std::filesystem::directory_iterator(folder.path()))
    EXPECT_EQ(Must(ReadFile(file.path())).find("zzzzzzzz"), std::string::npos) << file;
}

TEST(BackupFile, ALaterVersionIsNotCalledDamaged) {
  std::string header("\x89HEARTH BACKUP\r\n\2\0\0\0", 20);
  const uint64_t checksum = XXH3_64bits(header.data(), header.size());
  header.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  const TempDir folder;
  const UniqueFd file(open(folder.Write("backup", header).c_str(), O_RDONLY));
  EXPECT_PRED_FORMAT2(IsSubstring, "format version 2", MessageOf(BackupReader::Open(file.get())));
}

TEST(RecordRules, RefuseWhatNoStoreCouldHold) {
  stored::Record package, conversation, turn, end;
  package.mutable_package()->set_file_bytes(100);
  package.mutable_package()->set_content_hash("../" + std::string(29, 'a'));
  EXPECT_PRED_FORMAT2(IsSubstring, "hash is malformed", MessageOf(RecordRules().Check(package)));

  conversation.mutable_conversation()->set_model("model");
  conversation.mutable_conversation()->set_id("a");
  conversation.mutable_conversation()->set_turns(5);
  end.set_end(true);
  const auto takes = [&](const std::vector<int>& numbers) {
    RecordRules rules;
    Must(rules.Check(conversation));
    for (const int number : numbers) {
      turn.mutable_turn()->set_number(number);
      if (!rules.Check(turn)) return false;
    }
    return rules.Check(end).has_value();
  };
  EXPECT_TRUE(takes({0, 3, 4}));
  for (const auto& bad :
       std::vector<std::vector<int>>{{3, 4}, {0, 2, 4}, {0, 3}, {0, 4, 5}, {0, 0}})
    EXPECT_FALSE(takes(bad));
}

}  // namespace
}  // namespace hearth
