#include "engine/tasks/transcribe/segments.h"

#include <gtest/gtest.h>

#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

constexpr SpeechTokens kIds{.end = 100, .no_timestamps = 110};
constexpr WindowBounds kMiddle{kWindowSamples, false};
using Tokens = std::vector<TokenId>;

constexpr TokenId At(double seconds) { return 111 + static_cast<TokenId>(seconds * 50); }

// Sound for so many seconds of a window.
Loudness SoundUntil(int seconds) {
  std::vector<float> samples(kWindowSamples);
  for (int at = 0; at < seconds * kSampleRate; at += 2) samples[at] = 0.5f;
  return Loudness(samples);
}

// How many segments are final, and the seconds to the next window. -1 if it must be tried again.
std::pair<int, int> Outcome(const Tokens& tokens, bool ended, WindowBounds window, int sound = 30) {
  const auto result = Interpret(tokens, ended, kIds, window, SoundUntil(sound));
  if (!result) return {-1, -1};
  for (const WindowSegment& segment : result->segments) EXPECT_LE(segment.end, window.samples);
  return {result->segments.size(), result->advance / kSampleRate};
}

TEST(Interpret, HearsAnUnfinishedSegmentAgain) {
  EXPECT_EQ(Outcome({At(0), 1, At(20), At(20)}, true, kMiddle), std::pair(1, 20));
  EXPECT_EQ(Outcome({At(0), 1, At(20), At(20), 2}, false, kMiddle), std::pair(1, 20));
  EXPECT_EQ(Outcome({At(0), 1, At(20), At(20), 2, At(30)}, true, kMiddle), std::pair(1, 20));
}

TEST(Interpret, DoubtsAnEarlyEndOnlyIfThereIsMoreSound) {
  EXPECT_EQ(Outcome({At(0), 1, At(10)}, true, kMiddle), std::pair(1, 10));
  EXPECT_EQ(Outcome({At(0), 1, At(10)}, true, kMiddle, 10), std::pair(1, 29));
  EXPECT_EQ(Outcome({At(0), 1, At(10)}, true, {kWindowSamples, true}, 10), std::pair(1, 30));
}

TEST(Interpret, ShortensAWindowWhoseLoneSegmentMeetsTheEdge) {
  for (const Tokens& tokens : {Tokens{At(0), 1, At(30)}, Tokens{At(0), 1},
                               Tokens{At(0), 1, At(0.5), At(0.5), 2, At(29.5)}}) {
    EXPECT_EQ(Outcome(tokens, true, kMiddle), std::pair(0, 0));
    EXPECT_GT(Interpret(tokens, true, kIds, kMiddle, SoundUntil(25))->shortened, 25 * kSampleRate);
    EXPECT_EQ(Outcome(tokens, true, {kWindowSamples, true}).second, 30);
  }
}

TEST(Interpret, KeepsToTheAudio) {
  constexpr WindowBounds kShort{5 * kSampleRate, true};
  EXPECT_EQ(Outcome({At(0), 1, At(7), At(7), 2, At(9)}, true, kShort, 5), std::pair(1, 5));
  EXPECT_EQ(Outcome({1, 2, 3}, true, kShort, 5), std::pair(1, 5));
  EXPECT_EQ(Outcome({At(0), 1, 2}, false, kShort, 5), std::pair(-1, -1));
}

TEST(FindLoop, TakesAllTimestampsAsOneToken) {
  Tokens tokens = {7, 8};
  for (int round = 0; round < 8; ++round) {
    EXPECT_FALSE(FindLoop(tokens, kIds));
    tokens.insert(tokens.end(), {At(round), 1, 2, At(round + 1)});
  }
  EXPECT_EQ(FindLoop(tokens, kIds), 6);
  EXPECT_FALSE(FindLoop(Tokens(29, 1), kIds));
  EXPECT_EQ(FindLoop(Tokens(30, 1), kIds), 1);
}

}  // namespace
}  // namespace hearth
