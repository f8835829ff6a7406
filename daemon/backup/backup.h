// Backing up and restoring, as docs/backup.md describes them. BackUp and Restore block their thread
// until they are done. They give the registry thread and the conversations thread one small task at
// a time, so other requests are served in between.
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

// What BackUp and Restore need from the daemon.
struct BackupContext {
  const Call& call;
  StoreOnThread<Registry> registry;
  StoreOnThread<ConversationStore> conversations;
  const PackageStore& packages;

  // Locks a conversation: waits for its earlier requests, and blocks later ones until the returned
  // lease is destroyed.
  std::function<Result<std::shared_ptr<const void>>(const ConversationKey&)> lock;
  std::function<Status(const ConversationKey&)> erase_kv;
  // Call on the registry thread, when the model's name may now refer to another package.
  std::function<void(const std::string& model)> retire;
  // Evicts saved KV until the disk has `free_bytes` free.
  std::function<void(uint64_t free_bytes)> yield_disk;
};

inline Status CheckNotCancelled(const Call& call) {
  if (!call.cancelled()) return {};
  return Fail(ErrorCode::kIo, "the request was cancelled");
}

Result<ipc::BackupContents> BackUp(const BackupContext& context, int file);

// Sends the client an event for each model and conversation that the restore replaces.
Result<ipc::BackupContents> Restore(const BackupContext& context, int file);

}  // namespace hearth
