#include "ipc/locations.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace hearth::ipc {
namespace {

using Paths = std::vector<std::string>;

class Locations : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"HEARTH_SOCKET", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"}) {
      unsetenv(name);
    }
    setenv("HOME", "/home/ada", 1);
  }
};

TEST_F(Locations, ANamedSocketIsTheOnlyCandidate) {
  setenv("HEARTH_SOCKET", "/from/environment", 1);
  EXPECT_EQ(SocketCandidates("/from/flag"), Paths{"/from/flag"});
  EXPECT_EQ(SocketCandidates(""), Paths{"/from/environment"});
}

TEST_F(Locations, TheUsersDaemonComesBeforeTheSystems) {
  setenv("XDG_RUNTIME_DIR", "/run/user/7", 1);
  EXPECT_EQ(UserSocket(), "/run/user/7/hearth/hearth.sock");
  EXPECT_EQ(SocketCandidates(""),
            (Paths{UserSocket(), "/home/ada/.local/state/hearth/hearth.sock", kSystemSocket}));
}

TEST_F(Locations, WithoutARuntimeFolderTheSocketIsWithTheState) {
  setenv("XDG_STATE_HOME", "/state", 1);
  EXPECT_EQ(UserSocket(), "/state/hearth/hearth.sock");
  EXPECT_EQ(SocketCandidates(""), (Paths{UserSocket(), kSystemSocket}));
}

TEST_F(Locations, RelativeFoldersAreIgnored) {
  setenv("XDG_CONFIG_HOME", "relative", 1);
  EXPECT_EQ(UserConfigFolder(), "/home/ada/.config/hearth");
}

}  // namespace
}  // namespace hearth::ipc
