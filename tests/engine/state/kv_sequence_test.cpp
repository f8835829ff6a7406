#include "engine/state/kv_sequence.h"

#include <gtest/gtest.h>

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
