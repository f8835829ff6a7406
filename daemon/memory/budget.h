// Answers whether a model or a request could fit the memory budget, regardless of what is in memory
// now. Only the set of pinned models ever changes. Any thread may use it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>

#include "daemon/memory/pins.h"
#include "engine/model/model.h"

namespace hearth {

inline uint64_t SaturatingSub(uint64_t amount, uint64_t taken) {
  return amount - std::min(amount, taken);
}

struct Budget {
  // The least that is set aside for the daemon's own heap and stacks.
  static constexpr uint64_t kOwnBytes = 4 << 20;

  uint64_t total_bytes;
  uint64_t kv_bytes_per_uid;  // 0 for no limit per user.
  DecoderOptions options;
  std::shared_ptr<Pins> pins = std::make_shared<Pins>();

  // The memory for the models, KV and tensors of a job that runs alone.
  uint64_t LoneBytes() const { return SaturatingSub(total_bytes, kOwnBytes); }

  static uint64_t PackageBytes(const Model& model) {
    return SaturatingSub(model.info().file_bytes, model.info().routed_bytes);
  }
  uint64_t BytesToHold(const Model& model) const {
    return PackageBytes(model) + WorkingBytes(model, options);
  }
  KvType KvTypeOf(const Model& model) const {
    return options.kv_type.value_or(model.info().kv_type);
  }
  SequenceLayout LayoutOf(const Model& model) const { return model.Layout(KvTypeOf(model)); }

  // Returns the bytes that are left beside this model and the pinned models. Fails if the model
  // does not fit.
  Result<uint64_t> RoomBeside(const Model& model) const {
    return RoomAfter("the model", 0, {&model, &model.base()});
  }
  Status CheckFitsAlone(std::string_view what, uint64_t bytes) const {
    if (bytes > kOwnBytes) HEARTH_TRY(RoomAfter(what, bytes, {}));
    return {};
  }

  // Returns the longest context, in tokens, that a request could have if it ran alone, and
  // held `cross_kv_bytes` too.
  Result<int> ContextOf(const Model& model, uint64_t cross_kv_bytes = 0) const {
    HEARTH_ASSIGN(uint64_t room, RoomBeside(model));
    // On the generic path, a step holds two more copies of the KV: an input and an output tensor.
    if (model.generic() != nullptr) room /= 3;
    if (kv_bytes_per_uid != 0) room = std::min(room, kv_bytes_per_uid);
    return LayoutOf(model).TokensWithin(SaturatingSub(room, cross_kv_bytes), options.step_rows,
                                        model.info().context_length);
  }

  // Returns the bytes that are left beside `bytes`, `models` and the pinned models.
  Result<uint64_t> RoomAfter(std::string_view what, uint64_t bytes,
                             std::set<const Model*> models) const {
    uint64_t needed = kOwnBytes + bytes, pinned = 0;
    for (const Model* model : models) needed += BytesToHold(*model);
    for (const auto& other : pins->Get()) {
      for (const Model* model : {other->model.get(), &other->model->base()}) {
        if (models.insert(model).second) pinned += BytesToHold(*model);
      }
    }
    if (needed + pinned < total_bytes) return total_bytes - needed - pinned;
    return Fail(ErrorCode::kResourceExhausted, "{} needs {} bytes, and the memory budget is {}{}",
                what, needed, total_bytes,
                pinned == 0 ? "" : fmt::format(", of which pinned models take {}", pinned));
  }
};

}  // namespace hearth
