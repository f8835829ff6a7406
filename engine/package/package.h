// A package file, mapped and checked.
//
//   HEARTH_ASSIGN(const auto package, Package::Open("chat.hearth"));
//   HEARTH_TRY(package->VerifyWeights(threads));
//   ... compute with package->Data(0) ...
//   HEARTH_TRY(package->CheckIntact());  // Only now may the result be used.
//
// Opening copies the metadata and reads no weights. If the file is later damaged or changed, the
// process survives, and CheckIntact fails from then on. Any thread may use a package.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/guarded_mapping.h"
#include "engine/base/memory.h"
#include "engine/base/result.h"
#include "engine/package/description.h"
#include "engine/package/header.h"
#include "engine/package/tensor_check.h"

namespace hearth {

class ThreadPool;

class Package {
 public:
  static Result<std::unique_ptr<Package>> Open(const Path& path);

  const PackageHeader& header() const { return header_; }
  const PackageDescription& description() const { return description_; }
  std::string ContentHashText() const;

  // Both take an index into description().tensors. A matrix must be in panels.
  const std::byte* Data(int tensor) const;
  Weights Matrix(int tensor) const;

  // Makes VerifyWeights skip this matrix, so whoever reads it must first run its Weights::check.
  // Call only before the package is shared between threads.
  void VerifyOnFirstUse(int tensor) { on_first_use_[tensor] = true; }

  // Both compare with the checksums, and cost nothing when repeated. For a package that has only a
  // content hash, either one reads the whole file.
  Status VerifyMetadata() const;
  Status VerifyWeights(ThreadPool& threads) const;

  // Reads the whole file, and compares it with its content hash.
  Status VerifyContent() const;

  // Fails if what has been read from the file so far may not be what was verified.
  Status CheckIntact() const;

  // Takes the weights out of this process's resident memory. They must then be verified again.
  void ReleasePages() const;
  // The same for weights that have been copied elsewhere. They count as verified still.
  void Release(Bytes part) const { file_->Release(part); }
  void Release() const { file_->Release(file_->bytes()); }

  // Whether an address is in the mapped file.
  bool Holds(const void* data) const {
    const Bytes file = file_->bytes();
    return std::less_equal<const void*>()(file.data(), data) &&
           std::less<const void*>()(data, file.data() + file.size());
  }

 private:
  Package() = default;

  Status ReadMetadata();
  bool has_checksums() const { return header_.metadata_checksum != 0; }

  std::unique_ptr<const GuardedMapping> file_;
  PackageHeader header_;
  // A copy of everything before the weights. The tokenizer trusts its tables once it has validated
  // them, so they must not change with the file.
  Buffer metadata_;
  PackageDescription description_;
  std::deque<TensorCheck> checks_;  // One for each tensor, if the package has checksums.
  std::vector<bool> on_first_use_;
  mutable std::atomic<bool> verified_ = false;
  mutable std::atomic<bool> damaged_ = false;
};

}  // namespace hearth
