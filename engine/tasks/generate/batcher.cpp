#include "engine/tasks/generate/batcher.h"

#include <algorithm>

namespace hearth {
namespace {

// An n-gram match that is right this often does as well as a draft model, and costs nothing.
constexpr float kConfidentMatch = 0.75F;

}  // namespace

Batcher::Batcher(Decoder& decoder, const StepCosts& costs, DeviceFailed device_failed)
    : decoder_(decoder),
      limits_(decoder.limits()),
      costs_(costs),
      device_failed_(std::move(device_failed)),
      model_drafter_(limits_.vocabulary_size) {}

void Batcher::Step(std::span<Generation* const> generations, int prompt_rows) {
  entries_.clear();
  owners_.clear();
  rows_ = logit_rows_ = 0;
  PlanDecoding(generations);
  PlanPrompts(generations, rows_ + std::min(prompt_rows, limits_.step_rows - rows_));
  if (entries_.empty()) return;
  PlanDrafts(prompt_rows);
  for (size_t i = 0; i < entries_.size(); ++i) {
    const int rows = entries_[i].logit_rows;
    if (rows > 0) entries_[i].candidates = owners_[i]->Candidates(rows);
  }

  const Result<std::span<float>> logits = decoder_.Step(entries_);
  if (!logits) return Fail(owners_, logits.error());
  const auto width = static_cast<size_t>(limits_.vocabulary_size);
  size_t first_row = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const size_t rows = entries_[i].logit_rows;
    if (rows > 0) {
      const int accepted =
          owners_[i]->Advance(entries_[i].tokens.last(rows),
                              logits->subspan(first_row * width, rows * width), sampler_);
      if (const Status kept = decoder_.Accept(entries_[i], accepted); !kept)
        Fail({&owners_[i], 1}, kept.error());
    }
    owners_[i]->TidyCache();
    first_row += rows;
  }
}

void Batcher::Fail(std::span<Generation* const> generations, const Error& error) {
  if (error.code == ErrorCode::kDevice && device_failed_) return device_failed_(error);
  for (Generation* generation : generations) generation->Stop(Failure(error));
}

// The last token of a prompt is like any decoding row; so is all of it, if a step has one row.
bool Batcher::NeedsOneRow(const Generation& generation) const {
  return generation.Pending().size() == 1 || limits_.step_rows == 1;
}

void Batcher::PlanDecoding(std::span<Generation* const> generations) {
  waiting_.clear();
  int rows_for_prompts = 0;
  for (Generation* generation : generations) {
    if (generation->done() || generation->needs_encoding()) continue;
    if (NeedsOneRow(*generation)) {
      ++generation->steps_waited_;
      waiting_.push_back(generation);
    } else {
      rows_for_prompts = 1;
    }
  }
  const int slots = std::min(limits_.logit_rows, limits_.step_rows - rows_for_prompts);
  while (rows_ < slots && !waiting_.empty()) {
    const auto next = std::ranges::max_element(waiting_, {}, &Generation::steps_waited_);
    (*next)->steps_waited_ = 0;
    Add(**next, 1);
    waiting_.erase(next);
  }
}

void Batcher::PlanPrompts(std::span<Generation* const> generations, int most_rows) {
  for (Generation* generation : generations) {
    if (generation->done() || generation->needs_encoding() || NeedsOneRow(*generation)) continue;
    // Without a logit row, a prompt stops short of its last token, and then waits its turn.
    const int wanted =
        static_cast<int>(generation->Pending().size()) - (logit_rows_ == limits_.logit_rows);
    const int rows = std::min({wanted, generation->RowsToNextStop(), most_rows - rows_});
    if (rows > 0) Add(*generation, rows);
  }
}

// Pages are reserved here, so that the lack of one fails a generation and not the whole step.
void Batcher::Add(Generation& generation, int rows) {
  if (const Status reserved = decoder_.Reserve(generation.cache_, rows); !reserved)
    return Fail({{&generation}}, reserved.error());
  const std::span<const TokenId> pending = generation.Pending();
  const int logit_rows = rows == std::ssize(pending) ? 1 : 0;
  entries_.push_back({.sequence = &generation.cache_,
                      .tokens = pending.first(rows),
                      .logit_rows = logit_rows,
                      .cross_kv = generation.cross_kv_ ? &*generation.cross_kv_ : nullptr,
                      .adapter = generation.adapter_,
                      .given_rows = generation.GivenRows(rows)});
  owners_.push_back(&generation);
  generation.stepped_ = true;
  rows_ += rows;
  logit_rows_ += logit_rows;
}

void Batcher::PlanDrafts(int prompt_rows) {
  SpeculationPolicy policy(costs_, rows_,
                           std::min(limits_.step_rows - rows_, limits_.logit_rows - logit_rows_));
  waiting_.clear();
  for (Generation* generation : owners_) {
    generation->draft_.assign(1, generation->tokens().back());
    if (generation->DraftLimit() == 0) continue;
    if (generation->ngram_chance() >= kConfidentMatch) {
      generation->DraftFromNgrams(policy);
    } else {
      waiting_.push_back(generation);
    }
  }
  model_drafter_.Draft(waiting_, prompt_rows, policy, sampler_);
  for (Generation* generation : waiting_) {
    if (generation->guesses() == 0) generation->DraftFromNgrams(policy);
  }
  for (size_t i = 0; i < entries_.size(); ++i) AddDrafts(entries_[i], *owners_[i]);
}

void Batcher::AddDrafts(StepEntry& entry, Generation& generation) {
  const int guesses = generation.guesses();
  // A guess is not worth failing for.
  if (guesses == 0 || !generation.cache_.Reserve(1 + guesses)) return;
  entry.tokens = generation.draft_;
  entry.logit_rows = 1 + guesses;
  entry.drafts = guesses;
}

}  // namespace hearth
