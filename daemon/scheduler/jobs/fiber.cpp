#include "daemon/scheduler/jobs/fiber.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

// The sanitizers must hear of each change of stack. Without them these are null.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** stack, size_t* bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace hearth {
namespace {

// Only what is touched is resident. Nested branches and oneDNN's code generator go deepest.
constexpr size_t kStackBytes = 2 << 20;

// No std::exception, so that only Main catches it.
struct Unwind {};

thread_local Fiber* current = nullptr;

bool IsSanitized() { return __sanitizer_start_switch_fiber != nullptr; }
bool IsRaceChecked() { return __tsan_switch_to_fiber != nullptr; }

}  // namespace

Result<std::unique_ptr<Fiber>> Fiber::Create(const Buffer::Relief& relief) {
  HEARTH_ASSIGN(Buffer stack, Buffer::Allocate(kStackBytes, relief));
  if (mprotect(stack.data(), sysconf(_SC_PAGESIZE), PROT_NONE) != 0)
    return Fail(ErrorCode::kResourceExhausted, "out of memory: cannot guard a stack");
  return std::unique_ptr<Fiber>(new Fiber(std::move(stack)));
}

Fiber::~Fiber() {
  unwinding_ = true;
  if (paused()) Enter();
  if (IsSanitized()) __asan_unpoison_memory_region(stack_.data(), stack_.size());
  if (tsan_inside_ != nullptr) __tsan_destroy_fiber(tsan_inside_);
}

bool Fiber::Run(std::function<void()> function) {
  function_ = std::move(function);
  getcontext(&inside_);
  inside_.uc_stack = {.ss_sp = stack_.data(), .ss_size = stack_.size()};
  inside_.uc_link = nullptr;
  makecontext(&inside_, Main, 0);
  if (IsRaceChecked()) {
    // A new one, since Main never returns and so leaves its frame behind.
    if (tsan_inside_ != nullptr) __tsan_destroy_fiber(tsan_inside_);
    tsan_inside_ = __tsan_create_fiber(0);
  }
  return Resume();
}

bool Fiber::Resume() {
  Enter();
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  return !paused();
}

Fiber* Fiber::Current() { return current; }

void Fiber::Pause() {
  Leave();
  if (unwinding_) throw Unwind();
}

void Fiber::Main() {
  Fiber& self = *current;
  if (IsSanitized())
    __sanitizer_finish_switch_fiber(nullptr, &self.outer_stack_, &self.outer_bytes_);
  try {
    self.function_();
  } catch (...) {
    self.thrown_ = std::current_exception();
  }
  self.function_ = nullptr;
  if (IsSanitized()) __sanitizer_start_switch_fiber(nullptr, self.outer_stack_, self.outer_bytes_);
  if (IsRaceChecked()) __tsan_switch_to_fiber(self.tsan_outside_, 0);
  setcontext(&self.outside_);
}

void Fiber::Enter() {
  void* saved = nullptr;
  if (IsSanitized()) __sanitizer_start_switch_fiber(&saved, stack_.data(), stack_.size());
  running_ = true;
  Fiber* const outer = std::exchange(current, this);
  if (IsRaceChecked()) {
    tsan_outside_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(tsan_inside_, 0);
  }
  swapcontext(&outside_, &inside_);
  running_ = false;
  current = outer;
  if (IsSanitized()) __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

void Fiber::Leave() {
  void* saved = nullptr;
  if (IsSanitized()) __sanitizer_start_switch_fiber(&saved, outer_stack_, outer_bytes_);
  if (IsRaceChecked()) __tsan_switch_to_fiber(tsan_outside_, 0);
  swapcontext(&inside_, &outside_);
  if (IsSanitized()) __sanitizer_finish_switch_fiber(saved, &outer_stack_, &outer_bytes_);
}

}  // namespace hearth
