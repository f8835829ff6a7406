// The pinned models, which are never unloaded. Any thread may use this class.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "daemon/registry/model_cache.h"

namespace hearth {

class Pins {
 public:
  using Models = std::vector<std::shared_ptr<const ServedModel>>;

  Models Get() const {
    const std::lock_guard lock(mutex_);
    return models_;
  }

  void Set(Models models) {
    const std::lock_guard lock(mutex_);
    models_.swap(models);
  }

  // Moves a pin to `model` if it has the same name. A model is mapped again when its file changes.
  void Follow(const std::shared_ptr<const ServedModel>& model) {
    const std::lock_guard lock(mutex_);
    for (auto& pinned : models_) {
      if (pinned->name == model->name) pinned = model;
    }
  }

 private:
  mutable std::mutex mutex_;
  Models models_;
};

}  // namespace hearth
