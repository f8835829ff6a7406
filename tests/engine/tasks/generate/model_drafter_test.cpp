#include "engine/tasks/generate/model_drafter.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/engine/tasks/generate/generation_rig.h"

namespace hearth {
namespace {

constexpr size_t kBlockBytes = ScriptedDecoder::kPageBytes;
constexpr SequenceLayout kPagesOnly{kBlockBytes};
constexpr SequenceLayout kWithState{.page_bytes = kBlockBytes, .state_bytes = kBlockBytes};
constexpr SequenceLayout kWithWindow{.window_page_bytes = kBlockBytes, .window = 8};

std::minstd_rand RandomFor(std::span<const TokenId> context) {
  return std::minstd_rand(
      std::accumulate(context.begin(), context.end(), 1U,
                      [](unsigned hash, TokenId id) { return hash * 31 + id; }));
}

// Text in which n-grams predict nothing, with a favourite token and a runner-up.
void Chats(std::span<const TokenId> context, std::span<float> logits) {
  std::minstd_rand random = RandomFor(context);
  logits[random() % 300] = 12;
  logits[random() % 300] = 11;
}

// Agrees with Chats after this share of all contexts, and is just as sure where it is wrong.
Script Imitates(unsigned percent) {
  return [percent](auto context, auto logits) {
    Chats(context, logits);
    if (RandomFor(context)() / 300 % 100 >= percent) std::ranges::reverse(logits.first(300));
  };
}

struct DraftRig : Rig {
  explicit DraftRig(Script guesses, const DecoderLimits& limits = kLimits,
                    const SequenceLayout& layout = kPagesOnly, Script target = Chats)
      : Rig(std::move(target)),
        small(limits, std::move(guesses), layout),
        small_cache(pool, layout) {}

  Generation& StartDrafted(GenerationRequest request) {
    Generation& generation = Start(std::move(request));
    generation.draft_state().Attach(small, cost, small_cache);
    return generation;
  }

  // Also checks that the answer is the one without a draft model.
  Generation& RunDrafted(GenerationRequest request) {
    Generation& generation = StartDrafted(request);
    Finish();
    request.speculate = false;
    EXPECT_EQ(Generated(generation), Generated(Rig(Chats).Run(request)));
    return generation;
  }

  int SmallRows() const {
    return std::reduce(small.rows_by_step.begin(), small.rows_by_step.end());
  }

  // Against one token a step.
  double Speedup() const {
    double time = Cost(), tokens = 0;
    for (const int rows : small.rows_by_step) time += cost * StepCosts().Of(rows);
    for (const Generation* each : all) tokens += each->generated_tokens() - 1;
    return tokens / time;
  }

  ScriptedDecoder small;
  KvSequence small_cache;
  float cost = 0.08F;
};

TEST(ModelDrafterTest, ChangesNoAnswerInAnyBatchOrLayout) {
  std::vector<GenerationRequest> requests;
  std::vector<Tokens> expected;
  for (int i = 0; i < 6; ++i) {
    const SamplingOptions sampling{i % 3 * 0.6F, i % 2 * 9, 0.95F, 0, i < 4 ? 1 : 1.1F};
    requests.push_back({Count(1 + 17 * i), sampling, static_cast<uint64_t>(i), 120, {i + 10}});
    expected.push_back(Generated(Rig(Chats).Run(requests.back())));
  }
  for (const SequenceLayout& layout : {kPagesOnly, kWithState, kWithWindow}) {
    for (const auto& [step_rows, logit_rows] : {std::pair{2, 1}, {7, 2}, {32, 16}}) {
      for (const size_t together : {1, 2, 6}) {
        DraftRig rig(Imitates(80), {400, 300, step_rows, logit_rows}, layout);
        int hits = 0;
        for (const GenerationRequest& request : requests) {
          rig.StartDrafted(request);
          if (rig.all.size() % together == 0) rig.Finish();
        }
        for (size_t i = 0; i < requests.size(); ++i) {
          EXPECT_EQ(Generated(*rig.all[i]), expected[i]) << i;
          EXPECT_FALSE(rig.all[i]->draft_state().failure());
          hits += rig.all[i]->draft_state().hits();
        }
        EXPECT_TRUE(hits > 0 || together == 6);
      }
    }
  }
}

TEST(ModelDrafterTest, SavesTimeAndNeverComputesItsHistoryAgain) {
  for (const SequenceLayout& layout : {kPagesOnly, kWithState, kWithWindow}) {
    DraftRig rig(Imitates(70), kLimits, layout);
    rig.RunDrafted({.prompt = Count(20)});
    EXPECT_GT(rig.Speedup(), 1.4);
    EXPECT_LT(rig.SmallRows(), 2 * 300);
  }
}

TEST(ModelDrafterTest, SamplesAsTheTargetWill) {
  GenerationRequest request{Count(9), {.temperature = 1, .repetition_penalty = 1.3F}, 7};
  request.guided = {.logit_bias = {{5, 11}}, .presence_penalty = 0.5, .frequency_penalty = 0.1F};
  DraftRig rig(Chats);
  const DraftState& draft = rig.RunDrafted(request).draft_state();
  EXPECT_GT(draft.guesses(), 150);
  EXPECT_EQ(draft.hits(), draft.guesses());
}

TEST(ModelDrafterTest, OneStepGuessesForTheWholeBatch) {
  DraftRig rig(Chats);
  for (const TokenId first : {1, 2}) rig.StartDrafted({.prompt = {first}});
  rig.Step();
  EXPECT_THAT(rig.small.rows_by_step, testing::IsEmpty()) << "the first token does not wait";
  rig.Step();
  ASSERT_THAT(rig.small.rows_by_step, testing::Not(testing::IsEmpty()));
  EXPECT_EQ(rig.small.rows_by_step[0], 4);
}

TEST(ModelDrafterTest, GenerationsOfOneBatchMayHaveDifferentDraftModels) {
  DraftRig rig(Chats);
  ScriptedDecoder other(kLimits, Chats, kWithState);
  rig.StartDrafted({.prompt = {1}});
  rig.Start({.prompt = {2}}).draft_state().Attach(other, rig.cost, {rig.pool, kWithState});
  rig.Finish();
  for (const Generation* each : rig.all) EXPECT_GT(each->draft_state().hits(), 20);
}

TEST(ModelDrafterTest, StopsEarlyWhereItIsUnsure) {
  // It knows nothing at every fourth position.
  DraftRig rig([](auto context, auto logits) {
    if (context.size() % 4 != 0) Chats(context, logits);
  });
  const DraftState& draft = rig.RunDrafted({.prompt = {1}}).draft_state();
  EXPECT_GT(draft.hits(), 100);
  EXPECT_LT(draft.guesses() - draft.hits(), 10);
}

TEST(ModelDrafterTest, BacksOffFromWrongGuessesAndTriesAgain) {
  DraftRig wrong(Imitates(0));
  wrong.RunDrafted({.prompt = {1}});
  EXPECT_GT(wrong.Speedup(), 0.95);

  DraftRig late(
      [](auto context, auto logits) { Imitates(context.size() < 100 ? 0 : 100)(context, logits); });
  EXPECT_GT(late.RunDrafted({.prompt = {1}}).draft_state().hits(), 100);
}

TEST(ModelDrafterTest, DoesNotRunWhereItCannotPay) {
  DraftRig large(Chats), crowded(Chats), brief(Chats), unwanted(Chats);
  large.cost = 0.7F;
  large.RunDrafted({.prompt = {1}});
  for (TokenId first = 0; first < 12; ++first) crowded.StartDrafted({.prompt = {first}});
  crowded.Finish();
  brief.RunDrafted({.prompt = Count(250), .max_tokens = 8});
  unwanted.RunDrafted({.prompt = {1}, .speculate = false});
  for (const DraftRig* rig : {&large, &crowded, &brief, &unwanted}) EXPECT_EQ(rig->SmallRows(), 0);
}

TEST(ModelDrafterTest, AnAnswerThatEndsSoonPaysForNoPrefill) {
  DraftRig rig(Chats, kLimits, kPagesOnly, Recites(Count(300)));
  rig.StartDrafted({.prompt = Count(200), .end_tokens = {208}});
  rig.Finish();
  EXPECT_EQ(rig.SmallRows(), 0);
}

TEST(ModelDrafterTest, LeavesAQuotationToTheNgrams) {
  Tokens text = Count(100);
  std::ranges::copy(Count(200), std::back_inserter(text));
  DraftRig rig(Recites(text), kLimits, kPagesOnly, Recites(text));
  const Generation& generation = rig.StartDrafted({.prompt = Count(100), .max_tokens = 100});
  rig.Finish();
  EXPECT_GT(generation.accepted_tokens() - generation.draft_state().hits(), 70);
}

TEST(ModelDrafterTest, KeepsWithinItsContextAndItsLimit) {
  DraftRig rig(Chats, {400, /*context_length=*/50, 32, 16});
  const DraftState& draft = rig.RunDrafted({.prompt = {1}}).draft_state();
  EXPECT_GT(draft.hits(), 20);
  EXPECT_FALSE(draft.failure());

  DraftRig limited(Chats);
  DraftState& state = limited.StartDrafted({.prompt = {1}}).draft_state();
  state.LimitTo(40);
  limited.Finish();
  EXPECT_EQ(state.cache().size(), 40);
}

TEST(ModelDrafterTest, LogitsMayBeNarrowerOrWider) {
  const auto favours_padding = [](auto context, auto logits) {
    Chats(context, logits);
    if (logits.size() > 400) logits.back() = 99;
  };
  for (const int width : {300, 512}) {
    DraftRig rig(favours_padding, {width, 300, 32, 16});
    EXPECT_GT(rig.RunDrafted({.prompt = {1}}).draft_state().hits(), 150);
    EXPECT_EQ(rig.RunDrafted({.prompt = {399}}).draft_state().failure().has_value(), width < 400);
  }
}

TEST(ModelDrafterTest, ItsFailureFailsNoRequest) {
  DraftRig broken(Chats), faulty([](auto, auto logits) { logits[3] = NAN; }), starved(Chats);
  broken.small.failure = Error{ErrorCode::kBadFile, "damaged"};
  PagePool one_page(kBlockBytes);
  starved.small_cache = {one_page, kPagesOnly};
  for (DraftRig* rig : {&broken, &faulty, &starved}) {
    Generation& generation = rig->RunDrafted({.prompt = {1}});
    EXPECT_EQ(generation.outcome(), FinishReason::kLength);
    EXPECT_TRUE(generation.draft_state().failure());
    generation.draft_state().Detach(generation.tokens());
  }
}

TEST(ModelDrafterTest, TheNextTurnStartsFromItsKv) {
  for (const SequenceLayout& layout : {kPagesOnly, kWithState, kWithWindow}) {
    DraftRig rig(Imitates(70), kLimits, layout);
    Generation& first = rig.RunDrafted({.prompt = Count(100), .max_tokens = 90});
    KvSequence kept = first.draft_state().Detach(first.tokens());
    EXPECT_EQ(kept.CommonPrefix(first.tokens()), kept.size());
    EXPECT_GT(kept.size(), 170);
    // Even if the template writes the answer differently as history.
    EXPECT_EQ(kept.Rewind(99), 99);
  }
}

}  // namespace
}  // namespace hearth
