#include "daemon/registry/registry.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using Names = std::set<std::string>;
using testing::IsSubstring;

// The registry does not look inside a package, so here one holds only its own "hash".
class RegistryTest : public testing::Test {
 protected:
  Path State() const { return folder_.path() / "state"; }
  Registry Open() const { return Must(Registry::Open(State())); }

  Result<IncomingPackage> Receive(const Registry& registry, const std::string& content,
                                  bool cancelled = false) const {
    const UniqueFd source(open(folder_.Write("source", content).c_str(), O_RDONLY));
    return registry.store().Receive(source.get(), [&] { return cancelled; });
  }

  void Add(Registry& registry, const std::string& name, const std::string& hash) const {
    ipc::ModelInfo model;
    model.set_name(name);
    model.set_content_hash(hash);
    Must(registry.Add(model, Must(Receive(registry, hash))));
  }

  Names StoredFiles() const {
    Names names;
    for (const auto& entry : std::filesystem::directory_iterator(State() / "packages")) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  TempDir folder_;
};

TEST_F(RegistryTest, KeepsItsOwnReadOnlyCopyAcrossRestarts) {
  {
    Registry registry = Open();
    Add(registry, "b", "22");
    Add(registry, "a", "11");
  }
  folder_.Write("source", "overwritten");
  Registry registry = Open();
  const auto models = Must(registry.List());
  ASSERT_EQ(models.size(), 2);
  EXPECT_EQ(models[0].name(), "a");
  const Path stored = Must(registry.Find("a")).path;
  EXPECT_EQ(Must(ReadFile(stored)), "11");
  EXPECT_EQ(std::filesystem::status(stored).permissions(), std::filesystem::perms::owner_read);
}

TEST_F(RegistryTest, APackageLastsAsLongAsSomeNameMeansIt) {
  Registry registry = Open();
  Add(registry, "a", "11");
  Add(registry, "a", "11");
  Add(registry, "b", "11");
  EXPECT_EQ(StoredFiles(), Names{"11.hearth"});
  Add(registry, "a", "22");
  EXPECT_EQ(StoredFiles(), (Names{"11.hearth", "22.hearth"}));
  Must(registry.Remove("a"));
  EXPECT_EQ(StoredFiles(), Names{"11.hearth"});
  Must(registry.Remove("b"));
  EXPECT_EQ(StoredFiles(), Names{});
  EXPECT_PRED_FORMAT2(IsSubstring, "unknown model 'b'", MessageOf(registry.Remove("b")));
}

TEST_F(RegistryTest, KeepsOneEarlierVersionToRollBackTo) {
  Registry registry = Open();
  for (const char* hash : {"11", "22", "33", "33"}) Add(registry, "a", hash);
  EXPECT_EQ(StoredFiles(), (Names{"22.hearth", "33.hearth"}));
  EXPECT_EQ(Must(registry.List()).at(0).content_hash(), "33");
  EXPECT_EQ(Must(registry.Find("a")).info.version(), 3);
  Must(registry.RollBack("a"));
  EXPECT_EQ(Must(registry.Find("a")).info.content_hash(), "22");
  EXPECT_PRED_FORMAT2(IsSubstring, "no earlier version", MessageOf(registry.RollBack("a")));
  EXPECT_EQ(StoredFiles(), Names{"22.hearth"});
}

TEST_F(RegistryTest, AMigrationRunsOnceAndAFailedOneChangesNothing) {
  const Path file = folder_.path() / "numbers.sqlite";
  constexpr const char* kSteps[] = {"CREATE TABLE t (x); INSERT INTO t VALUES (1)",
                                    "UPDATE t SET x = x * 7", "DELETE FROM t; nonsense"};
  for (const int known : {1, 2, 2}) Must(Database::Open(file, std::span(kSteps).first(known)));
  EXPECT_FALSE(Database::Open(file, kSteps));
  Database database = Must(Database::Open(file, std::span(kSteps).first(2)));
  EXPECT_EQ(Must(database.Query("SELECT x FROM t")).at(0).at(0), "7");
}

TEST_F(RegistryTest, NamesAreNeitherSqlNorPaths) {
  Registry registry = Open();
  for (const char* name : {"'; DROP TABLE models; --", "../../outside", "%"}) {
    Add(registry, name, "11");
    EXPECT_EQ(Must(registry.Find(name)).info.name(), name);
  }
  EXPECT_EQ(Must(registry.List()).size(), 3);
  EXPECT_EQ(StoredFiles(), Names{"11.hearth"});
}

TEST_F(RegistryTest, ACopyThatIsNotAddedLeavesNothing) {
  const Registry registry = Open();
  EXPECT_TRUE(Receive(registry, "11"));
  EXPECT_FALSE(Receive(registry, "11", /*cancelled=*/true));
  EXPECT_EQ(StoredFiles(), Names{});
}

TEST_F(RegistryTest, StartingSweepsWhatACrashLeft) {
  {
    Registry registry = Open();
    Add(registry, "a", "11");
  }
  for (const std::string name : {"incoming-abcdef", "22.hearth", "notes.txt"}) {
    folder_.Write("state/packages/" + name, "x");
  }
  Open();
  EXPECT_EQ(StoredFiles(), (Names{"11.hearth", "notes.txt"}));
}

TEST_F(RegistryTest, RefusesASecondOwner) {
  const Registry first = Open();
  EXPECT_PRED_FORMAT2(IsSubstring, "another daemon is using", MessageOf(Registry::Open(State())));
}

TEST_F(RegistryTest, ALaterSchemaOrDamageIsRefusedAndThePackagesStay) {
  {
    Registry registry = Open();
    Add(registry, "a", "11");
  }
  constexpr const char* kLater[] = {"", "", "CREATE TABLE later (x)"};
  Must(Database::Open(State() / "registry.sqlite", kLater));
  EXPECT_PRED_FORMAT2(IsSubstring, "schema version 3", MessageOf(Registry::Open(State())));
  folder_.Write("state/registry.sqlite", std::string(4096, 'x'));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a database", MessageOf(Registry::Open(State())));
  EXPECT_EQ(StoredFiles(), Names{"11.hearth"});
}

}  // namespace
}  // namespace hearth
