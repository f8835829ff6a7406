#include "engine/tasks/generate/generation.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "tests/engine/tasks/generate/generation_rig.h"
#include "tests/support/small_tokenizer.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

TEST(GenerationTest, RefusesBadRequests) {
  Rig rig(Rambles);
  const std::pair<GenerationRequest, std::string> cases[] = {
      {{}, "the prompt is empty"},
      {{.prompt = Count(301)}, "has 301 tokens, but the model's context holds 300"},
      {{.prompt = {400}}, "token 400 is outside the vocabulary"},
      {{.prompt = {-1}}, "token -1 is outside the vocabulary"},
      {{.prompt = {1}, .max_tokens = -1}, "max_tokens"},
      {{.prompt = {1}, .stop_strings = {"a"}}, "need a model with a tokenizer"},
      {{.prompt = {1}, .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = {1}, .sampling = {.top_k = -1}}, "top_k"},
      {{.prompt = {1}, .sampling = {.top_p = 1.5}}, "top_p"},
      {{.prompt = {1}, .sampling = {.min_p = NAN}}, "min_p"},
      {{.prompt = {1}, .sampling = {.repetition_penalty = 0}}, "repetition_penalty"},
  };
  for (const auto& [request, cause] : cases) {
    EXPECT_THAT(MessageOf(rig.Try(request)), HasSubstr(cause));
  }
}

TEST(GenerationTest, EndsAtMaxTokensOrAtTheEndOfTheContext) {
  Rig rig(Rambles);
  for (const auto& [prompt, most, expected] :
       {std::array{5, 7, 7}, {5, 0, 0}, {290, INT32_MAX, 10}, {300, 9, 0}}) {
    const Generation& generation = rig.Run({.prompt = Count(prompt), .max_tokens = most});
    EXPECT_EQ(generation.generated_tokens(), expected);
    EXPECT_EQ(generation.outcome(), FinishReason::kLength);
  }
}

TEST(GenerationTest, StreamsTextUpToAnEndTokenOrAStopString) {
  const OwnedText text = SmallText();
  Rig rig(Recites({0, 6, 399, 8, 7, 5, 4}));  // " a", an id with no text, " bb", "ab", "b", "a"
  rig.tokenizer = &text.model->tokenizer();

  Generation& ended = rig.Run({.prompt = {4}, .end_tokens = {9, 5}});
  const GenerationOutput output = ended.TakeOutput();
  EXPECT_EQ(output.text, " a bbab");
  EXPECT_THAT(output.tokens, ElementsAre(6, 399, 8, 7, 5));
  EXPECT_EQ(ended.outcome(), FinishReason::kStop);
  EXPECT_THAT(ended.TakeOutput().tokens, ElementsAre());

  Generation& stopped = rig.Run({.prompt = {1}, .stop_strings = {"ba"}});
  EXPECT_EQ(stopped.TakeOutput().text, "a b");  // After a special token, a text starts afresh.
  EXPECT_EQ(stopped.outcome(), FinishReason::kStop);

  EXPECT_EQ(rig.Run({.prompt = {1}, .max_tokens = 3, .stop_strings = {"ba"}}).TakeOutput().text,
            "a bb");
}

TEST(GenerationTest, PenalizesThePromptAndWhatItGenerated) {
  Rig rig([](auto, auto logits) { std::ranges::copy(std::array{4, 5, 6, 7}, logits.begin()); });
  const GenerationRequest request{{2, 2}, {.repetition_penalty = 2}, 0, 4};
  EXPECT_THAT(Generated(rig.Run(request)), ElementsAre(3, 1, 0, 3));
}

TEST(GenerationTest, ReusesTheCommonPrefixOfACache) {
  Rig rig(Rambles);
  const Generation& first = rig.Run({.prompt = Count(40), .max_tokens = 20});
  EXPECT_EQ(first.cache().size(), 59);
  Tokens longer(first.tokens().begin(), first.tokens().end());
  longer.push_back(7);
  for (const auto& [prompt, cached] : {std::pair{longer, 59}, {Count(40), 39}, {{0, 1, 9, 9}, 2}}) {
    Rig cold(Rambles);
    rig.cache = first.cache();
    const Generation& warm = rig.Run({.prompt = prompt, .max_tokens = 20});
    EXPECT_EQ(warm.cached_tokens(), cached);
    EXPECT_EQ(Generated(warm), Generated(cold.Run({.prompt = prompt, .max_tokens = 20})));
  }
}

// A dozen tokens lead by a little, so that a penalty or a ban brings the next ones in.
void Wavers(std::span<const TokenId> context, std::span<float> logits) {
  std::minstd_rand random(context.back() + 1);
  for (size_t token = 0; token < logits.size(); ++token)
    logits[token] = (token < 12 ? 1.0F : -0.5F) + static_cast<float>(random() % 4096) / 4096;
}

TEST(BatcherTest, OmittedLogitsChangeNoAnswer) {
  using Request = GenerationRequest;
  const std::vector<TokenId> leaders = Count(12);
  const std::function<void(Request&)> changes[] = {
      [](Request& r) { r.sampling.temperature = 2; },
      [](Request& r) { r.sampling.top_k = 3; },
      [](Request& r) { r.sampling.top_p = 0.9F; },
      [](Request& r) { r.sampling.top_h = 0.6F; },
      [](Request& r) { r.sampling.repetition_penalty = 4; },
      [](Request& r) { r.sampling.repetition_penalty = 0.2F; },
      [](Request& r) { r.guided.presence_penalty = 2; },
      [](Request& r) { r.guided.frequency_penalty = 0.7F; },
      [](Request& r) { r.guided.frequency_penalty = -1; },
      [](Request& r) { r.guided.logit_bias[300] = 2; },
      [](Request& r) {
        r.guided.logit_bias.insert({{1, -9}, {2, -9}, {3, -9}});
      },
      [](Request& r) { r.guided.top_logprobs = 5; },
      [](Request& r) { r.guided.steer = [](auto logits) { logits[301] += 2; }; },
      [](Request& r) {
        r.rules.sequence_bias.push_back({{302}, 2});
      },
      [](Request& r) {
        r.rules.sequence_bias.push_back({{4}, -INFINITY});
      },
      [&](Request& r) { r.rules.begin_suppress_tokens = leaders; },
      [&](Request& r) { std::tie(r.rules.min_new_tokens, r.end_tokens) = std::pair(9, leaders); },
      [](Request& r) { r.rules.no_repeat_ngram_size = 1; },
      [](Request& r) { r.rules.encoder_no_repeat_ngram_size = 1; },
      [](Request& r) { r.rules.encoder_repetition_penalty = 9; },
      [](Request& r) { r.rules.decay_factor = 1.3F, r.end_tokens = {303}; },
      [](Request& r) { r.rules.forced_eos_tokens = {304}; },
  };
  std::minstd_rand random(1);
  int with_omissions = 0;
  for (int round = 0; round < 400; ++round) {
    Request request{Count(8, round % 2 * 200), {}, random(), 24};
    if (round % 3 == 0) request.sampling = {.temperature = 1, .top_k = 9};
    for (int count = 0; count < 1 + round / 200; ++count)
      changes[random() % std::size(changes)](request);
    Rig whole(Wavers), omitting(Wavers);
    whole.decoder.omits = false;
    Generation &expected = whole.Run(request), &actual = omitting.Run(request);
    ASSERT_EQ(Generated(actual), Generated(expected)) << "round " << round;
    ASSERT_TRUE(std::ranges::equal(actual.TakeOutput().logprobs, expected.TakeOutput().logprobs, {},
                                   &TokenLogprob::top, &TokenLogprob::top));
    with_omissions += omitting.decoder.omitted > 0 ? 1 : 0;
  }
  EXPECT_GT(with_omissions, 150);
}

TEST(BatcherTest, NeitherBatchingNorSpeculationChangesAnAnswer) {
  std::vector<GenerationRequest> requests;
  std::vector<Tokens> expected;
  for (int i = 0; i < 9; ++i) {
    const SamplingOptions sampling{i % 3 * 0.6F, i % 2 * 9, 0.95F, 0, i < 6 ? 1 : 1.1F};
    requests.push_back({Count(1 + 11 * i), sampling, static_cast<uint64_t>(i), 80, {i + 10}});
    requests.back().speculate = false;
    expected.push_back(Generated(Rig(Rambles).Run(requests.back())));
    requests.back().speculate = true;
  }
  int drafted = 0;
  int accepted = 0;
  for (const auto& [step_rows, logit_rows] : {std::pair{1, 1}, {2, 2}, {7, 3}, {64, 64}}) {
    for (const size_t together : {1, 3, 9}) {
      Rig rig(Rambles, {400, 300, step_rows, logit_rows});
      for (const GenerationRequest& request : requests) {
        rig.Start(request);
        if (rig.all.size() % together == 0) rig.Finish();
      }
      for (size_t i = 0; i < requests.size(); ++i) {
        EXPECT_EQ(Generated(*rig.all[i]), expected[i]) << i;
        drafted += rig.all[i]->drafted_tokens();
        accepted += rig.all[i]->accepted_tokens();
      }
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_GT(drafted, accepted);
}

TEST(BatcherTest, DecodingGoesFirstAndPromptsShareTheRest) {
  Rig rig(Rambles);
  const Generation& first = rig.Start({.prompt = Count(40)});
  const Generation& second = rig.Start({.prompt = Count(40)});
  const Generation& decoding = rig.Start({.prompt = {1}, .speculate = false});
  rig.Step();
  rig.Step();
  EXPECT_EQ(decoding.generated_tokens(), 2);
  EXPECT_EQ(first.generated_tokens(), 1);
  EXPECT_TRUE(second.prefilling());
  EXPECT_EQ(second.cache().size(), 2 * 32 - 2 - 40);
}

TEST(BatcherTest, MoreGenerationsThanRowsAllAdvance) {
  Rig rig(Rambles, {400, 300, /*step_rows=*/2, /*logit_rows=*/2});
  for (int i = 0; i < 5; ++i) rig.Start({.prompt = {i}});
  rig.Start({.prompt = Count(6)});
  for (int step = 0; step < 17; ++step) rig.Step();
  for (const Generation* generation : rig.all) EXPECT_GE(generation->generated_tokens(), 3);
}

TEST(BatcherTest, AFailureEndsOnlyTheGenerationThatMetIt) {
  const auto script = [](auto context, auto logits) { logits[5] = context[0] == 9 ? NAN : 1; };
  Rig rig(script, kLimits, /*pages=*/3);
  const Generation& healthy = rig.Start({.prompt = {1}, .max_tokens = 30});
  const Generation& faulty = rig.Start({.prompt = {9}});
  const Generation& starved = rig.Start({.prompt = Count(40)});
  Generation& cancelled = rig.Start({.prompt = {1}});
  cancelled.Cancel();
  rig.Finish();
  EXPECT_EQ(Generated(healthy), Tokens(30, 5));
  EXPECT_THAT(MessageOf(faulty.outcome()), HasSubstr("not finite"));
  EXPECT_EQ(faulty.generated_tokens(), 0);
  ASSERT_FALSE(starved.outcome());
  EXPECT_EQ(starved.outcome().error().code, ErrorCode::kResourceExhausted);
  EXPECT_EQ(cancelled.outcome(), FinishReason::kCancelled);
}

TEST(BatcherTest, AFailedStepIsTheOutcomeOfThoseInIt) {
  Rig rig(Rambles);
  rig.decoder.failure = Error{ErrorCode::kInternal, "no step"};
  EXPECT_EQ(MessageOf(rig.Run({.prompt = {1}}).outcome()), "no step");
}

TEST(SpeculationTest, AGuessWithoutAPageIsDropped) {
  Rig rig(Recites(Tokens(99, 5)), kLimits, /*pages=*/1);
  const Generation& generation = rig.Run({.prompt = {5}});
  EXPECT_EQ(generation.generated_tokens(), kPageTokens);
  EXPECT_GT(generation.accepted_tokens(), 0);
}

TEST(SpeculationTest, QuotesFasterAndKeepsNoGuessPastTheEnd) {
  Tokens text = Count(100);
  std::ranges::copy(Count(200), std::back_inserter(text));
  Rig rig(Recites(text), {400, 300, 128, 16});
  const Generation& generation = rig.Run({.prompt = Count(100), .end_tokens = {90}});
  EXPECT_THAT(Generated(generation), ElementsAreArray(Count(91)));
  EXPECT_EQ(generation.cache().size(), 190);
  EXPECT_GT(90 / rig.Cost(), 2.5);
}

TEST(SpeculationTest, BacksOffWhereMatchesPredictNothing) {
  std::minstd_rand random(1);
  Tokens text(2000);
  for (TokenId& token : text) token = static_cast<TokenId>(random() % 30);
  Rig rig(Recites(text), {400, 2000, 32, 16});
  EXPECT_EQ(rig.Run({.prompt = {text[0]}}).generated_tokens(), 1999);
  EXPECT_GT(1998 / rig.Cost(), 0.98);
}

}  // namespace
}  // namespace hearth
