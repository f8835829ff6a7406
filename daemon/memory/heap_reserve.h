// Address space that is kept back for the moment when the heap cannot grow, as under an rlimit. The
// allocation that failed, on whichever thread, gets it and goes on, and the owner then evicts.
// A process has at most one.
#pragma once

namespace hearth {

class HeapReserve {
 public:
  HeapReserve();
  HeapReserve(const HeapReserve&) = delete;
  ~HeapReserve();

  // False if the reserve is spent, and the memory for another is lacking.
  static bool Refill();
};

}  // namespace hearth
