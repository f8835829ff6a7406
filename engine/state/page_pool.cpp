#include "engine/state/page_pool.h"

#include <utility>

namespace hearth {
namespace {

// Owns a block's memory, and its share of the pool's count.
struct OwnedBlock : KvBlock {
  OwnedBlock() : KvBlock{} {}
  OwnedBlock(const OwnedBlock&) = delete;
  ~OwnedBlock() {
    if (allocator != nullptr) allocator->Free(*this);
    if (counter != nullptr) *counter -= size;
  }

  Buffer host_memory;
  BlockAllocator* allocator = nullptr;
  std::atomic<uint64_t>* counter = nullptr;
};

}  // namespace

Result<KvPage> PagePool::Allocate(size_t page_bytes, BlockAllocator* allocator) {
  auto page = std::make_shared<OwnedBlock>();
  KvBlock& block = *page;
  if (allocator != nullptr) {
    HEARTH_ASSIGN(block, allocator->Allocate(page_bytes));
    page->allocator = allocator;
  } else {
    HEARTH_ASSIGN(page->host_memory, Buffer::Allocate(page_bytes, relief_));
    block = {page->host_memory.data(), page_bytes,
             reinterpret_cast<uintptr_t>(page->host_memory.data())};
  }
  uint64_t used = used_bytes_;
  do {
    if (page_bytes > limit_bytes_ - used) {
      return Fail(ErrorCode::kResourceExhausted,
                  "the KV cache is full ({} of {} bytes are in use); raise the memory budget or "
                  "shorten the request",
                  used, limit_bytes_);
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + page_bytes));
  page->counter = &used_bytes_;
  return page;
}

}  // namespace hearth
