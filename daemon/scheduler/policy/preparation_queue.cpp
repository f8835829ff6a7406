#include "daemon/scheduler/policy/preparation_queue.h"

#include <malloc.h>

#include <utility>

namespace hearth {
namespace {

// Two, so that one long prompt does not hold up the rest of its line.
constexpr int kMostPreparing = 2;

// Even past its user's share, a line may prepare a request while its jobs hold less than this.
constexpr uint64_t kLeastLineBytes = 1 << 20;

}  // namespace

PreparationQueue::Ticket::Ticket(PreparationQueue& queue, Key key, uint64_t working_bytes)
    : queue_(queue),
      key_(key),
      working_bytes_(working_bytes),
      charge_(queue.ledger_, key.first.uid) {
  const std::lock_guard lock(queue_.mutex_);
  ++queue_.lines_[key_].tickets;
}

PreparationQueue::Ticket::~Ticket() {
  // The next large request may be prepared on another thread, whose heap cannot reuse these bytes.
  if (prepared_bytes_ > kLargeBytes) malloc_trim(0);
  Prepared(0);
  const std::lock_guard lock(queue_.mutex_);
  if (--queue_.lines_[key_].tickets == 0) queue_.lines_.erase(key_);
}

void PreparationQueue::Ticket::TakeRoom(std::shared_ptr<void> room) {
  charge_.Set(working_bytes_);
  room_ = std::move(room);
}

void PreparationQueue::Ticket::Prepared(uint64_t bytes) {
  {
    const std::lock_guard lock(queue_.mutex_);
    Line& line = queue_.lines_[key_];
    if (std::exchange(preparing_, false)) --line.preparing;
    line.prepared_bytes += bytes - std::exchange(prepared_bytes_, bytes);
    charge_.Set(bytes);
  }
  room_.reset();
  queue_.StartWhatMay();
}

void PreparationQueue::Push(std::shared_ptr<const Call> call, bool uses_database,
                            uint64_t working_bytes, Task task) {
  const Key key{call->flow(), uses_database};
  std::list<Waiter> one = {
      {std::move(call), std::move(task), std::make_shared<Ticket>(*this, key, working_bytes)}};
  {
    const std::lock_guard lock(mutex_);
    if (!stopped_) lines_[key].waiters.splice(lines_[key].waiters.end(), one);
  }
  StartWhatMay();
}

bool PreparationQueue::MayStart(uid_t uid, const Line& line) const {
  if (line.waiters.empty() || line.preparing == kMostPreparing) return false;
  if (line.preparing == 0 && line.prepared_bytes < kLeastLineBytes) return true;
  // The scheduler gives a lone job the whole budget, even if the line's earlier jobs hold much.
  return !ledger_.IsPastShare(uid) && !NeedsRoom(*line.waiters.front().ticket);
}

bool PreparationQueue::NeedsRoom(const Ticket& ticket) const {
  return ticket.is_large() &&
         ledger_.total_bytes() + ticket.working_bytes_ > ledger_.capacity_bytes();
}

// The more urgent lines come first. Tasks run, and tickets are destroyed, without the lock.
void PreparationQueue::StartWhatMay() {
  std::list<Waiter> starting;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [key, line] : lines_) {
      while (MayStart(key.first.uid, line)) {
        Ticket& ticket = *line.waiters.front().ticket;
        ticket.preparing_ = true;
        ticket.needs_room_ = NeedsRoom(ticket);
        if (!ticket.needs_room_) ticket.charge_.Set(ticket.working_bytes_);
        ++line.preparing;
        starting.splice(starting.end(), line.waiters, line.waiters.begin());
      }
    }
  }
  for (const Waiter& waiter : starting)
    waiter.call->Attempt([&] { return waiter.task(waiter.ticket); });
}

void PreparationQueue::Sweep() {
  std::list<Waiter> cancelled;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [key, line] : lines_) {
      for (auto next = line.waiters.begin(); next != line.waiters.end();) {
        const auto waiter = next++;
        if (waiter->call->cancelled()) cancelled.splice(cancelled.end(), line.waiters, waiter);
      }
    }
  }
  for (const Waiter& waiter : cancelled) waiter.call->FinishCancelled();
  StartWhatMay();
}

int PreparationQueue::CountWaiting(std::optional<uid_t> uid) const {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (const auto& [key, line] : lines_) {
    if (!uid || key.first.uid == *uid) count += line.waiters.size();
  }
  return static_cast<int>(count);
}

void PreparationQueue::Stop() {
  std::list<Waiter> dropped;
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (auto& [key, line] : lines_) dropped.splice(dropped.end(), line.waiters);
}

}  // namespace hearth
