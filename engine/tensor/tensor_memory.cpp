#include "engine/tensor/tensor_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "engine/base/memory.h"

namespace hearth {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kHugePageBytes = 2 << 20;

}  // namespace

class TensorMemory::Blocks {
 public:
  Blocks(uint64_t limit, GrowthListener listener, Buffer::Relief relief)
      : limit_(limit), listener_(std::move(listener)), relief_(std::move(relief)) {}

  uint64_t mapped() const { return mapped_; }
  uint64_t used() const { return used_; }
  const Buffer::Relief& relief() const { return relief_; }

  void SetLimit(uint64_t limit) {
    const std::lock_guard lock(mutex_);
    limit_ = limit;
  }

  Result<Buffer> Take(size_t bytes) {
    std::unique_lock lock(mutex_);
    // A block that is far too large is still better than unmapping one to make room for a new one.
    const bool is_full = mapped_ + bytes > 2 * peak_;
    if (const auto fit = spare_.lower_bound(bytes); fit != spare_.end() &&
                                                    (is_full || fit->first <= 2 * bytes) &&
                                                    used_ + fit->first <= limit_) {
      used_ += fit->first;
      peak_ = std::max(peak_, used());
      return std::move(spare_.extract(fit).mapped());
    }
    if (used_ + bytes > limit_) {
      return Fail(ErrorCode::kResourceExhausted,
                  "a tensor of {} bytes does not fit: the memory limit is {}, and {} are in use",
                  bytes, limit_, used());
    }
    peak_ = std::max(peak_, used_ + bytes);
    while (!spare_.empty() && mapped_ + bytes > std::min(limit_, 2 * peak_)) {
      mapped_ -= spare_.extract(spare_.begin()).key();
    }
    used_ += bytes;
    lock.unlock();
    Result<Buffer> block = Buffer::Allocate(bytes, relief_);
    if (!block) {
      used_ -= bytes;
      return block;
    }
    // A tensor is written whole, so huge pages waste nothing, and cost far fewer faults.
    if (bytes >= kHugePageBytes) madvise(block->data(), bytes, MADV_HUGEPAGE);
    // The block is not resident until it is written.
    if (listener_) listener_(bytes);
    mapped_ += bytes;
    return block;
  }

  void Give(Buffer block) {
    const std::lock_guard lock(mutex_);
    const size_t bytes = block.size();
    used_ -= bytes;
    // Inserted before blocks of equal size: the last freed is the likeliest to be in the CPU cache.
    spare_.emplace_hint(spare_.lower_bound(bytes), bytes, std::move(block));
  }

  void Trim(uint64_t spare_bytes) {
    const std::lock_guard lock(mutex_);
    while (!spare_.empty() && mapped_ > used_ + spare_bytes)
      mapped_ -= spare_.extract(std::prev(spare_.end())).key();
    peak_ = used_ + spare_bytes;
  }

 private:
  uint64_t limit_;
  const GrowthListener listener_;
  const Buffer::Relief relief_;
  std::mutex mutex_;
  std::multimap<size_t, Buffer> spare_;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> mapped_ = 0;  // Used and spare.
  uint64_t peak_ = 0;
};

TensorMemory::TensorMemory(uint64_t limit_bytes, GrowthListener listener, Buffer::Relief relief)
    : blocks_(std::make_shared<Blocks>(limit_bytes, std::move(listener), std::move(relief))) {}

uint64_t TensorMemory::held_bytes() const { return blocks_->mapped(); }

uint64_t TensorMemory::used_bytes() const { return blocks_->used(); }

const Buffer::Relief& TensorMemory::relief() const { return blocks_->relief(); }

void TensorMemory::SetLimit(uint64_t limit_bytes) const { blocks_->SetLimit(limit_bytes); }

void TensorMemory::Trim(uint64_t spare_bytes) const { blocks_->Trim(spare_bytes); }

uint64_t TensorMemory::PhysicalBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

Result<Tensor> TensorMemory::Allocate(ElementType type, Shape shape) const {
  if (BitsOf(type) == 0) return Fail(ErrorCode::kUnsupported, "{} is not implemented", Name(type));
  HEARTH_TRY(CheckShape(shape));
  const size_t bytes = *StorageBytes(HeldAs(type), shape);
  if (bytes < kCountedBytes) {
    const std::shared_ptr<uint64_t[]> words(new uint64_t[CeilDiv(bytes, sizeof(uint64_t))]);
    return Tensor(type, std::move(shape), words.get(), words);
  }
  struct Lease {
    Lease(std::shared_ptr<Blocks> from, Buffer block)
        : from(std::move(from)), block(std::move(block)) {}
    ~Lease() { from->Give(std::move(block)); }
    std::shared_ptr<Blocks> from;
    Buffer block;
  };
  HEARTH_ASSIGN(Buffer block, blocks_->Take(RoundUp(bytes, kPageBytes)));
  const auto lease = std::make_shared<const Lease>(blocks_, std::move(block));
  return Tensor::Fresh(type, std::move(shape), lease->block.data(), lease);
}

Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Fail(ErrorCode::kResourceExhausted, "a tensor has {} axes; the limit is {}",
                shape.size(), kMaxRank);
  }
  if (ElementCount(shape)) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "the shape {} has a negative dimension, or more than 2^40 elements", Describe(shape));
}

}  // namespace hearth
