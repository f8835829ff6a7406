#include "daemon/registry/draft_model.h"

#include <algorithm>
#include <utility>

#include "engine/text/text_model.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// Beyond this, even guesses that are mostly right save no time.
constexpr float kHighestCost = 0.5F;

// A token typically reads one in this many experts.
constexpr uint64_t kExpertsPerChosen = 8;

// A step takes about as long as reading its weights.
float BytesPerStep(const Model& model) {
  const ModelInfo& info = model.base().info();
  const uint64_t unread =
      info.metadata_bytes + info.routed_bytes - info.routed_bytes / kExpertsPerChosen;
  return std::max(1.F, static_cast<float>(info.file_bytes) - static_cast<float>(unread));
}

// The chat templates may differ, and so may the padding of the logits.
Status CheckSameVocabulary(const ServedModel& target, const ServedModel& draft) {
  const TextModel *wanted = target.model->text(), *given = draft.model->text();
  if (wanted == nullptr || given == nullptr) {
    const int wanted_size = target.model->info().vocabulary_size;
    const int given_size = draft.model->info().vocabulary_size;
    if (wanted != given) {
      return Fail(ErrorCode::kInvalidArgument,
                  "it has another vocabulary: only one of the two has a tokenizer");
    }
    if (wanted_size == given_size) return {};
    return Fail(ErrorCode::kInvalidArgument, "it has another vocabulary: {} tokens, not {}",
                given_size, wanted_size);
  }
  if (target.text_hash == draft.text_hash) return {};
  const Tokenizer &ours = wanted->tokenizer(), &theirs = given->tokenizer();
  for (TokenId id = 0; id < std::max(ours.vocabulary_size(), theirs.vocabulary_size()); ++id) {
    if (ours.TokenBytes(id) != theirs.TokenBytes(id))
      return Fail(ErrorCode::kInvalidArgument, "it has another vocabulary: token {} differs", id);
  }
  return {};
}

}  // namespace

Result<DraftModel> DraftModel::For(const ServedModel& target,
                                   std::shared_ptr<const ServedModel> draft) {
  const auto refuse = [](std::string_view cause) {
    return Fail(ErrorCode::kUnsupported, "{}", cause);
  };
  const Model &large = *target.model, &small = *draft->model;
  if (!large.Does(Task::kGenerate)) return refuse("the target does not generate text");
  if (large.fused() == nullptr)
    return refuse("the target takes the generic path, which does not speculate");
  if (large.cross() != nullptr || small.cross() != nullptr)
    return refuse("one of the two has a text encoder");
  if (!small.Does(Task::kGenerate)) return refuse("it does not generate text");
  if (small.fused() == nullptr) return refuse("it takes the generic path, which is not batched");
  if (small.adapter() != nullptr) return refuse("it is an adapter; name its base");
  if (draft->hash() == large.base().info().content_hash)
    return refuse("it has the target's own weights");
  HEARTH_TRY(CheckSameVocabulary(target, *draft));
  const float cost = BytesPerStep(small) / BytesPerStep(large);
  if (cost > kHighestCost) {
    return Fail(
        ErrorCode::kUnsupported,
        "it is too large to save time: it has {:.0f}% of the target's weights, and may have "
        "{:.0f}%",
        100 * cost, 100 * kHighestCost);
  }
  return DraftModel{std::move(draft), cost};
}

}  // namespace hearth
