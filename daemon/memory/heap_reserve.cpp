#include "daemon/memory/heap_reserve.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace hearth {
namespace {

// The largest request's frame. It is never touched, so it is not resident.
constexpr size_t kReserveBytes = 4 << 20;

std::atomic<void*> reserve = nullptr;

bool Spend() {
  void* block = reserve.exchange(nullptr);
  if (block != nullptr) munmap(block, kReserveBytes);
  return block != nullptr;
}

}  // namespace

HeapReserve::HeapReserve() {
  Refill();
  std::set_new_handler([] {
    if (!Spend()) throw std::bad_alloc();
  });
}

HeapReserve::~HeapReserve() {
  std::set_new_handler(nullptr);
  Spend();
}

bool HeapReserve::Refill() {
  if (reserve != nullptr) return true;
  void* block =
      mmap(nullptr, kReserveBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block != MAP_FAILED) reserve = block;
  return block != MAP_FAILED;
}

}  // namespace hearth
