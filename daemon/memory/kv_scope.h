// The keys that decide which requests may share cached KV, and which conversation it belongs to.
#pragma once

#include <sys/types.h>

#include <string>

#include "daemon/registry/model_cache.h"

namespace hearth {

// The owner of some KV within one user: a conversation's label, or kNoConversation.
using KvOwner = std::string;
inline constexpr char kNoConversation[] = "";

// KV is shared only within one scope. The KV type and the kernel set are not part of the scope,
// because they never change while the process runs.
struct KvScope {
  static KvScope Of(uid_t uid, const ServedModel& served, int64_t prompt_tokens) {
    const Model& model = *served.model;
    return {uid, served.hash(),
            model.Does(Task::kGenerate) && model.Layout(KvType::kF32).IsLongPrompt(prompt_tokens)};
  }

  uid_t uid = 0;
  std::string package;       // The package's content hash.
  bool long_prompt = false;  // See SequenceLayout::short_context.
  bool drafts = false;       // The package computed this KV as another model's draft model.
  std::string device;        // The GPU and driver that computed it; empty for the CPU.

  bool operator==(const KvScope&) const = default;
};

}  // namespace hearth
