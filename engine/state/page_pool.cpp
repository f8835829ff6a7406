#include "engine/state/page_pool.h"

#include <utility>

namespace hearth {

Result<KvPage> PagePool::Allocate(size_t page_bytes) {
  HEARTH_ASSIGN(Buffer memory, Buffer::Allocate(page_bytes, relief_));
  uint64_t used = used_bytes_;
  do {
    if (page_bytes > limit_bytes_ - used) {
      return Fail(ErrorCode::kResourceExhausted,
                  "the KV cache is full ({} of {} bytes are in use); raise the memory budget or "
                  "shorten the request",
                  used, limit_bytes_);
    }
  } while (!used_bytes_.compare_exchange_weak(used, used + page_bytes));
  return KvPage(new Buffer(std::move(memory)), [this](const Buffer* page) {
    used_bytes_ -= page->size();
    delete page;
  });
}

}  // namespace hearth
