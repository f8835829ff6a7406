#include "engine/state/kv_sequence.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "tests/support/results.h"

namespace hearth {
namespace {

// These pages hold each position's token, so a sequence can check that they are still its own.
constexpr size_t kPageBytes = kPageTokens * sizeof(TokenId);

TokenId& Slot(const KvSequence& sequence, int position) {
  return reinterpret_cast<TokenId*>(sequence.page(position / kPageTokens))[position % kPageTokens];
}

TEST(KvSequence, ForksNeverSeeEachOthersWrites) {
  std::mt19937 random(1);
  PagePool pool;
  std::vector<KvSequence> sequences(4, KvSequence(pool, {kPageBytes}));
  for (TokenId next = 0; next < 20000;) {
    KvSequence& sequence = sequences[random() % 4];
    if (random() % 4 == 0) sequence = KvSequence(sequences[random() % 4]);
    if (random() % 3 == 0) sequence.Rewind(static_cast<int>(random() % (sequence.size() + 1)));
    const int count = static_cast<int>(random() % 70);
    const uint64_t expected = pool.used_bytes() + sequence.BytesToGrow(count, count, 0);
    Must(sequence.Reserve(count));
    ASSERT_EQ(pool.used_bytes(), expected);
    for (int i = 0; i < count; ++i, ++next) {
      Slot(sequence, sequence.size()) = next;
      sequence.Append({&next, 1});
    }
    for (const KvSequence& each : sequences) {
      for (int at = 0; at < each.size(); ++at) ASSERT_EQ(Slot(each, at), each.tokens()[at]);
    }
  }
  sequences.clear();
  EXPECT_EQ(pool.used_bytes(), 0);
}

// The state is a hash of all tokens so far.
uint64_t Hashed(std::span<const TokenId> tokens) {
  return std::accumulate(tokens.begin(), tokens.end(), uint64_t{0},
                         [](uint64_t hash, TokenId id) { return hash * 31 + id; });
}

// Checks what a step would read, and then writes what it would.
void Extend(KvSequence& sequence, TokenId token) {
  const SequenceLayout& layout = sequence.layout();
  const auto window_slot = [&](int at) {
    return reinterpret_cast<TokenId*>(sequence.page(at / kPageTokens, BlockKind::kWindowPage)) +
           at % kPageTokens;
  };
  for (int at = std::max(0, sequence.size() + 1 - layout.window); at < sequence.size(); ++at)
    ASSERT_EQ(*window_slot(at), sequence.tokens()[at]);
  if (layout.window > 0) *window_slot(sequence.size()) = token;
  if (layout.state_bytes > 0) {
    auto& state = *reinterpret_cast<uint64_t*>(sequence.state());
    ASSERT_EQ(state, Hashed(sequence.tokens()));
    state = state * 31 + token;
  }
  sequence.Append({&token, 1});
}

TEST(KvSequence, GoesOnFromWhereverItSaysThatItCan) {
  constexpr int kStepRows = 50;
  for (const SequenceLayout& layout : {SequenceLayout{kPageBytes, kPageBytes, 40, 0},
                                       {0, kPageBytes, 1, 0},
                                       {0, 0, 0, 8},
                                       {kPageBytes, kPageBytes, 70, 8}}) {
    std::mt19937 random(1);
    PagePool pool;
    std::vector<KvSequence> sequences(3, KvSequence(pool, layout));
    for (TokenId next = 1; next < 30000;) {
      KvSequence& sequence = sequences[random() % 3];
      if (random() % 9 == 0) sequence = KvSequence(sequences[random() % 3]);
      if (random() % 30 == 0) sequence.ShrinkTo(random() % (sequence.bytes() + 1));
      if (random() % 7 == 0) {
        const int wanted = static_cast<int>(random() % (sequence.size() + 1));
        int surely = 0;
        for (const auto& checkpoint : sequence.checkpoints())
          surely = checkpoint.position <= wanted ? checkpoint.position : surely;
        const int reached = sequence.Rewind(wanted);
        ASSERT_TRUE(surely <= reached && reached <= wanted && reached == sequence.size());
      }
      const int count = 1 + static_cast<int>(random() % kStepRows);
      const uint64_t most = pool.used_bytes() + sequence.BytesToGrow(count, kStepRows, 0);
      Must(sequence.Reserve(count));
      ASSERT_LE(pool.used_bytes(), most);
      ASSERT_LE(sequence.bytes(), layout.MostBytes(sequence.size() + count, kStepRows));
      for (int i = 0; i < count; ++i) ASSERT_NO_FATAL_FAILURE(Extend(sequence, next++));
      if (random() % 3 == 0)
        sequence.AddCheckpoint(sequence.size(), random() % 2 == 0 ? KvSequence::Reason::kFork
                                                                  : KvSequence::Reason::kTurnEnd);
      sequence.Trim();
    }
    sequences.clear();
    EXPECT_EQ(pool.used_bytes(), 0);
  }
}

TEST(KvSequence, StopsAtThePoolsLimit) {
  PagePool pool(2 * kPageBytes);
  KvSequence sequence(pool, {kPageBytes});
  Must(sequence.Reserve(2 * kPageTokens));
  EXPECT_EQ(sequence.Reserve(2 * kPageTokens + 1).error().code, ErrorCode::kResourceExhausted);
  EXPECT_EQ(pool.used_bytes(), 2 * kPageBytes);
}

TEST(KvSequence, FindsTheCommonPrefix) {
  PagePool pool;
  KvSequence sequence(pool, {kPageBytes});
  Must(sequence.Reserve(3));
  sequence.Append(std::vector{1, 2, 3});
  EXPECT_EQ(sequence.CommonPrefix(std::vector{1, 2, 4, 3}), 2);
  EXPECT_EQ(sequence.CommonPrefix(std::vector{1}), 1);
  EXPECT_EQ(sequence.CommonPrefix(std::vector{1, 2, 3, 4}), 3);
}

}  // namespace
}  // namespace hearth
