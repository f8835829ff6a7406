#include "daemon/base/ledger.h"

#include <gtest/gtest.h>

#include <list>

namespace hearth {
namespace {

constexpr uint64_t kMiB = 1 << 20;

class LedgerTest : public testing::Test {
 protected:
  // How many charges of `bytes` the user gets before one must wait.
  int Fill(uid_t uid, uint64_t bytes, bool urgent = false) {
    int count = 0;
    while (charges_.emplace_back(ledger_, uid).Ask(bytes, urgent, now_).value()) ++count;
    return count;
  }

  Ledger ledger_{64 * kMiB};
  std::list<Ledger::Charge> charges_;
  Ledger::TimePoint now_;
};

TEST_F(LedgerTest, EachUserLeavesAsMuchAsTheyTake) {
  EXPECT_EQ(Fill(1, kMiB), 32);
  EXPECT_EQ(Fill(2, kMiB), 16);
  EXPECT_EQ(Fill(3, kMiB), 8);
  EXPECT_TRUE(ledger_.IsPastShare(3));
  EXPECT_FALSE(ledger_.IsPastShare(4));
  charges_.clear();
  EXPECT_EQ(ledger_.total_bytes(), 0);
}

TEST_F(LedgerTest, UrgentAndSmallRequestsPassTheUsersOwnBacklog) {
  Fill(1, kMiB);
  EXPECT_GT(Fill(1, kMiB, /*urgent=*/true), 8);
  EXPECT_TRUE(Ledger::Charge(ledger_, 1).Ask(Ledger::kSmallBytes, false, now_).value());
}

TEST_F(LedgerTest, AFrameThatWasLetInMayGrowPastTheShare) {
  Fill(1, 4 * kMiB);
  EXPECT_TRUE(charges_.front().Ask(12 * kMiB, false, now_).value());
}

TEST_F(LedgerTest, WhatFitsAloneIsTakenAndWhatDoesNotIsRefusedAtOnce) {
  const Ledger::Charge idle(ledger_, 2, 100);
  EXPECT_TRUE(Ledger::Charge(ledger_, 1).Ask(64 * kMiB, false, now_).value());
  EXPECT_FALSE(Ledger::Charge(ledger_, 1).Ask(64 * kMiB + 1, false, now_).has_value());
}

TEST_F(LedgerTest, OnlyAUserWhoseRequestsDoNotMoveIsRefused) {
  Fill(1, kMiB);
  Ledger::Charge& waiting = charges_.back();
  ledger_.NoteProgress(1);
  EXPECT_FALSE(waiting.Ask(kMiB, false, now_ += Ledger::kPatience).value());
  EXPECT_FALSE(waiting.Ask(kMiB, false, now_ += Ledger::kPatience).has_value());
  charges_.pop_front();
  EXPECT_TRUE(waiting.Ask(kMiB, false, now_).value());
}

TEST_F(LedgerTest, NoOneUserKeepsOutAnother) {
  const Ledger::Charge all(ledger_, 1, 64 * kMiB);
  EXPECT_EQ(Fill(2, Ledger::kNewcomerBytes), 1);
  EXPECT_EQ(Fill(3, Ledger::kNewcomerBytes), 0);
}

TEST_F(LedgerTest, AUserWhoHoldsLittleWaitsForAsLongAsTheOthersMove) {
  const Ledger::Charge first(ledger_, 1, 32 * kMiB), second(ledger_, 2, 32 * kMiB);
  Fill(3, kMiB);
  ledger_.NoteProgress(1);
  EXPECT_FALSE(charges_.back().Ask(kMiB, false, now_ += Ledger::kPatience).value());
}

}  // namespace
}  // namespace hearth
