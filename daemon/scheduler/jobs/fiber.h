// Runs a function on its own stack, so that the function can be suspended at any call depth. The
// function runs on the thread that calls Run or Resume.
//
//   HEARTH_ASSIGN(const auto fiber, Fiber::Create());
//   if (!fiber->Run([&] { First(); fiber->Pause(); Second(); })) fiber->Resume();
#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>
#include <memory>

#include "engine/base/memory.h"

namespace hearth {

class Fiber {
 public:
  static Result<std::unique_ptr<Fiber>> Create(const Buffer::Relief& relief = nullptr);
  // If the function is paused, unwinds its stack.
  ~Fiber();

  // Run and Resume return false if the function paused, and rethrow any exception that it throws.
  bool Run(std::function<void()> function);
  bool Resume();

  // The fiber that this thread is on, or null.
  static Fiber* Current();

  // Call only from within the function, and outside any catch block.
  void Pause();
  bool paused() const { return function_ != nullptr && !running_; }

 private:
  explicit Fiber(Buffer stack) : stack_(std::move(stack)) {}
  static void Main();
  void Enter();
  void Leave();

  Buffer stack_;
  ucontext_t inside_{};
  ucontext_t outside_{};
  const void* outer_stack_ = nullptr;  // This and outer_bytes_ are for AddressSanitizer.
  size_t outer_bytes_ = 0;
  // ThreadSanitizer's handles of the two stacks.
  void* tsan_inside_ = nullptr;
  void* tsan_outside_ = nullptr;
  std::function<void()> function_;
  std::exception_ptr thrown_;
  bool running_ = false;
  bool unwinding_ = false;
};

}  // namespace hearth
