#include "engine/tasks/generate/model_drafter.h"

#include <algorithm>
#include <utility>

#include "engine/base/memory.h"
#include "engine/tasks/generate/logit_blocks.h"

namespace hearth {
namespace {

// About what a good draft model saves on each token, in one-row steps of the target.
constexpr float kSavingPerToken = 0.3F;

}  // namespace

void ModelDrafter::Draft(std::span<Generation* const> generations, int prompt_rows,
                         SpeculationPolicy& policy, Sampler& sampler) {
  waiting_.clear();
  for (Generation* generation : generations) {
    ++generation->draft_state_.steps_wanted_;
    if (IsWorthStarting(*generation, policy.costs())) waiting_.push_back(generation);
  }
  // One that has much to catch up with gets the rows that the others leave.
  std::ranges::sort(waiting_, {}, [](const Generation* each) { return Backlog(*each); });
  while (!waiting_.empty()) {
    // The adapters of one base share the target's steps, and each may have its own draft model.
    Decoder& decoder = *waiting_[0]->draft_state_.use_->decoder;
    const auto uses_it = [&](const Generation* each) {
      return each->draft_state_.use_->decoder == &decoder;
    };
    lanes_.clear();
    for (Generation* generation : waiting_) {
      if (uses_it(generation)) lanes_.push_back({generation});
    }
    std::erase_if(waiting_, uses_it);
    while (KeepLanesThatPay(policy)) {
      PlanStep(decoder.limits(), prompt_rows);
      RunStep(decoder, policy, sampler);
      std::erase_if(lanes_, [](Lane& lane) { return !std::exchange(lane.goes_on, false); });
    }
  }
}

int ModelDrafter::Backlog(const Generation& generation) {
  return static_cast<int>(generation.tokens_.size()) - generation.draft_state_.cache().size();
}

// The rest of the answer must repay the draft model's prefill. Its length is unknown, so it is
// taken to need the draft model for as many more steps as it has so far.
bool ModelDrafter::IsWorthStarting(const Generation& generation, const StepCosts& costs) {
  const DraftState& state = generation.draft_state_;
  const int length = static_cast<int>(generation.tokens_.size());
  if (length > state.Room()) return false;
  const int tokens_left = std::min(generation.final_length_, state.ContextLength()) - length;
  return state.use_->cost * (costs.Of(Backlog(generation)) - 1) <=
         kSavingPerToken * static_cast<float>(std::min(tokens_left, state.steps_wanted_));
}

// Tries a step's guesses on a copy of the policy, at the usual hit rate of each generation.
bool ModelDrafter::KeepLanesThatPay(SpeculationPolicy& policy) {
  SpeculationPolicy trial = policy;
  size_t kept = 0;
  for (const Lane& lane : lanes_) {
    const float chance = lane.chance * lane.generation->draft_state_.hit_rate_.value;
    if (trial.AddIfWorthwhile(chance)) lanes_[kept++] = lane;
  }
  lanes_.resize(kept);
  if (lanes_.empty()) return false;
  const float cost =
      lanes_[0].generation->draft_state_.use_->cost * policy.costs().Of(static_cast<int>(kept));
  trial.Charge(cost);
  if (trial.speed() <= policy.speed()) return false;
  policy.Charge(cost);
  return true;
}

void ModelDrafter::PlanStep(const DecoderLimits& limits, int prompt_rows) {
  entries_.clear();
  owners_.clear();
  const float cost = lanes_[0].generation->draft_state_.use_->cost;
  int free_rows = static_cast<int>(
      std::min(static_cast<float>(limits.step_rows),
               static_cast<float>(lanes_.size()) + static_cast<float>(prompt_rows) / cost));
  for (Lane& lane : lanes_) {
    if (free_rows == 0 || std::ssize(entries_) == limits.logit_rows) break;
    const Generation& generation = *lane.generation;
    DraftState& state = lane.generation->draft_state_;
    const bool is_first = generation.guesses() == 0;
    KvSequence& sequence = is_first ? state.use_->cache : state.SequenceForGuesses();
    const std::span<const TokenId> pending = is_first ? generation.tokens().subspan(sequence.size())
                                                      : std::span(generation.draft_).last(1);
    int rows = std::min(static_cast<int>(pending.size()), free_rows);
    // The next turn starts from a checkpoint there, which can be taken only between steps.
    if (sequence.layout().needs_checkpoints() && sequence.size() < generation.turn_end_)
      rows = std::min(rows, generation.turn_end_ - sequence.size());
    const std::span<const TokenId> tokens = pending.first(rows);
    if (std::ranges::max(tokens) >= limits.vocabulary_size) {
      state.Fail({ErrorCode::kUnsupported, "the text has a token that the draft model lacks"});
    } else if (Status reserved = sequence.Reserve(rows); !reserved) {
      state.Fail(std::move(reserved.error()));
    } else {
      entries_.push_back({&sequence, tokens, /*logit_rows=*/rows == std::ssize(pending) ? 1 : 0});
      owners_.push_back(&lane);
      free_rows -= rows;
    }
  }
}

void ModelDrafter::RunStep(Decoder& decoder, SpeculationPolicy& policy, Sampler& sampler) {
  const Result<std::span<float>> logits = decoder.Step(entries_);
  const size_t width = decoder.limits().vocabulary_size;
  size_t row = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    Generation& generation = *owners_[i]->generation;
    DraftState& state = generation.draft_state_;
    if (!logits) {
      state.Fail(logits.error());
      continue;
    }
    if (KvSequence& cache = state.use_->cache; cache.size() == generation.turn_end_)
      cache.AddCheckpoint(cache.size(), KvSequence::Reason::kTurnEnd);
    if (entries_[i].logit_rows == 0) continue;
    Status guessed = Guess(*owners_[i], logits->subspan(row++ * width, width), policy, sampler);
    if (!guessed) state.Fail(std::move(guessed.error()));
  }
}

Status ModelDrafter::Guess(Lane& lane, std::span<const float> logits, SpeculationPolicy& policy,
                           Sampler& sampler) {
  Generation& generation = *lane.generation;
  DraftState& state = generation.draft_state_;
  // The two models' logits may be padded to different widths.
  row_.assign(logits.begin(), logits.end());
  row_.resize(vocabulary_size_, kForbidden);
  context_ = generation.tokens_;
  context_.insert(context_.end(), generation.draft_.begin() + 1, generation.draft_.end());
  generation.guided_.SteerGuess(context_, generation.guesses(), row_);

  std::vector<float>& scratch = sampler.spare_row() = row_;
  HEARTH_ASSIGN(const TokenId token, sampler.Sample(scratch, generation.sampling_,
                                                    RandomDraw(generation.seed_, context_.size())));
  lane.chance *= state.AddGuess(token, ProbabilityOf(token, generation.sampling_.temperature));
  // No token follows an end token, so its row would yield nothing.
  if (std::ranges::count(generation.end_tokens_, token) != 0 ||
      !policy.AddIfWorthwhile(lane.chance))
    return {};
  state.GiveLastGuessARow();
  generation.draft_.push_back(token);
  lane.goes_on =
      generation.guesses() < generation.DraftLimit() && std::ssize(context_) < state.Room();
  return {};
}

// Overwrites `row_`. A greedy choice is as sure as its probability at a temperature of 1.
float ModelDrafter::ProbabilityOf(TokenId token, float temperature) {
  blocks_.resize(CeilDiv(row_.size(), kLogitBlock));
  FindBlockMaxima(row_, blocks_);
  ToWeights(row_, std::ranges::max(blocks_), temperature > 0 ? temperature : 1);
  return static_cast<float>(row_[token] / SumBlocks(row_, blocks_));
}

}  // namespace hearth
