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

// A synced copy of a package that is not in the store yet. The destructor deletes the file, unless
// PackageStore::Keep has taken it.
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

  // Copies the regular file `source`, polling `cancelled` as it goes. Any thread may call it.
  Result<IncomingPackage> Receive(int source, const std::function<bool()>& cancelled) const;

  // The same for a package of `bytes` bytes, which `fill` writes to the descriptor that it is
  // given.
  Result<IncomingPackage> Receive(uint64_t bytes, FunctionRef<Status(int copy)> fill) const;

  // Records in `package` whether the store already has an identical file. Any thread may call it.
  void Compare(IncomingPackage& package, const std::string& hash) const;

  // Moves the package into the store, unless Compare found an identical file there. So adding a
  // package again repairs a damaged copy, while an intact copy keeps its mapping and its KV.
  Status Keep(IncomingPackage package, const std::string& hash);

  // Existing mappings of the file stay valid.
  void Delete(const std::string& hash);

  // Deletes what a crash left behind: incoming files, and packages that are not in `hashes`.
  void Sweep(const std::set<std::string>& hashes);

  Path PathOf(const std::string& hash) const;
  const Path& folder() const { return folder_; }

 private:
  Path folder_;
};

}  // namespace hearth
