// The daemon's own copies of packages: read-only files, each named by its content hash.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/function_ref.h"
#include "engine/base/result.h"

namespace hearth {

// A synced copy that has no place in the store yet. It is deleted unless it gets one.
class IncomingPackage {
 public:
  explicit IncomingPackage(Path path) : path_(std::move(path)) {}
  IncomingPackage(IncomingPackage&& other) noexcept
      : path_(std::exchange(other.path_, {})), is_duplicate_(other.is_duplicate_) {}
  ~IncomingPackage();

  const Path& path() const { return path_; }

 private:
  friend class PackageStore;

  Path path_;
  bool is_duplicate_ = false;
};

class PackageStore {
 public:
  explicit PackageStore(Path folder) : folder_(std::move(folder)) {}

  // Copies the regular file `source`, asking `cancelled` as it goes. From any thread.
  Result<IncomingPackage> Receive(int source, const std::function<bool()>& cancelled) const;

  // Likewise for a package of `bytes` that `fill` writes to the descriptor that it is given.
  Result<IncomingPackage> Receive(uint64_t bytes, FunctionRef<Status(int copy)> fill) const;

  // Notes whether the store has the same bytes already. From any thread.
  void Compare(IncomingPackage& package, const std::string& hash) const;

  // Replaces any file of that hash that Compare did not find sound. So adding a package again mends
  // a damaged copy, and leaves a sound one with its mapping and its KV.
  Status Keep(IncomingPackage package, const std::string& hash);

  // A mapping of the file stays valid.
  void Delete(const std::string& hash);

  // Deletes what a crash left: incoming files, and packages other than `hashes`.
  void Sweep(const std::set<std::string>& hashes);

  Path PathOf(const std::string& hash) const;
  const Path& folder() const { return folder_; }

 private:
  Path folder_;
};

}  // namespace hearth
