// The models that are never unloaded. Any thread may use it.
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

  // A pinned name is mapped anew when its file has changed.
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
