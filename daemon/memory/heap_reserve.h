// Address space that is held in reserve for when the heap cannot grow, as under an rlimit. When an
// allocation fails on any thread, the reserve is released so that the allocation can succeed, and
// the memory manager then evicts. A process has at most one reserve.
#pragma once

namespace hearth {

class HeapReserve {
 public:
  HeapReserve();
  HeapReserve(const HeapReserve&) = delete;
  ~HeapReserve();

  // Replaces a reserve that was used up. Returns false if there is not enough memory for that.
  static bool Refill();
};

}  // namespace hearth
