// Backing up and restoring, as docs/backup.md describes them. Both block their thread until they
// are done. They hand each store's thread one piece of work at a time, so other requests go on
// between.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "daemon/base/call.h"
#include "daemon/conversations/conversation_store.h"
#include "daemon/registry/registry.h"

namespace hearth {

// A store that belongs to another thread.
template <class Store>
class StoreOnThread {
 public:
  using Post = std::function<void(std::function<void()>)>;

  StoreOnThread(Store& store, Post post) : store_(store), post_(std::move(post)) {}

  // Runs `task` with the store on its thread, and waits for the result.
  template <class Task>
  auto Run(const Task& task) const {
    const auto work = [&] { return task(store_); };
    auto shared = std::make_shared<std::packaged_task<decltype(work())()>>(work);
    auto result = shared->get_future();
    post_([shared = std::move(shared)] { (*shared)(); });
    return result.get();
  }

 private:
  Store& store_;
  Post post_;
};

// What the two need of the daemon.
struct BackupContext {
  const Call& call;
  StoreOnThread<Registry> registry;
  StoreOnThread<ConversationStore> conversations;
  const PackageStore& packages;

  // Waits for the conversation's earlier requests, and keeps later ones out until the result is
  // gone.
  std::function<Result<std::shared_ptr<const void>>(const ConversationKey&)> lock;
  std::function<Status(const ConversationKey&)> erase_kv;
  // On the registry's thread: the name may mean another package from now on.
  std::function<void(const std::string& model)> retire;
  std::function<void(uint64_t free_bytes)> yield_disk;
};

inline Status CheckNotCancelled(const Call& call) {
  if (!call.cancelled()) return {};
  return Fail(ErrorCode::kIo, "the request was cancelled");
}

Result<ipc::BackupContents> BackUp(const BackupContext& context, int file);

// Sends the call an event for each model and conversation that it replaces.
Result<ipc::BackupContents> Restore(const BackupContext& context, int file);

}  // namespace hearth
