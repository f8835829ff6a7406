#include "daemon/preparation_queue.h"

#include <utility>

namespace hearth {
namespace {

// Two, so that one long prompt does not hold up the rest of its line.
constexpr int kMostPreparing = 2;

// Past the share, a line still goes on while its own jobs are this small.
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
  Prepared(0);
  const std::lock_guard lock(queue_.mutex_);
  if (--queue_.lines_[key_].tickets == 0) queue_.lines_.erase(key_);
}

void PreparationQueue::Ticket::Prepared(uint64_t bytes) {
  {
    const std::lock_guard lock(queue_.mutex_);
    Line& line = queue_.lines_[key_];
    if (std::exchange(preparing_, false)) {
      --line.preparing;
      if (is_large()) --queue_.preparing_large_;
    }
    line.prepared_bytes += bytes - std::exchange(prepared_bytes_, bytes);
    charge_.Set(bytes);
  }
  queue_.StartWhatMay();
}

void PreparationQueue::Push(std::shared_ptr<const Call> call, bool uses_database,
                            uint64_t working_bytes, Task task) {
  const Key key{call->flow(), uses_database};
  std::list<Waiter> one = {
      {std::move(call), std::move(task), std::make_shared<Ticket>(*this, key, working_bytes)}};
  {
    const std::lock_guard lock(mutex_);
    one.front().arrival = ++arrivals_;
    if (!stopped_) lines_[key].waiters.splice(lines_[key].waiters.end(), one);
  }
  StartWhatMay();
}

// Of the lines whose first request may start, the one that has waited longest.
PreparationQueue::Line* PreparationQueue::NextLine() {
  Line* next = nullptr;
  for (auto& [key, line] : lines_) {
    if (line.waiters.empty() || line.preparing == kMostPreparing) continue;
    const Waiter& first = line.waiters.front();
    if (ledger_.IsPastShare(key.first.uid) &&
        (line.preparing > 0 || line.prepared_bytes >= kLeastLineBytes))
      continue;
    if (first.ticket->is_large() && preparing_large_ > 0 &&
        ledger_.total_bytes() + first.ticket->working_bytes_ > ledger_.capacity_bytes())
      continue;
    if (next == nullptr || first.arrival < next->waiters.front().arrival) next = &line;
  }
  return next;
}

// Tasks run, and tickets go, without the lock.
void PreparationQueue::StartWhatMay() {
  std::list<Waiter> starting;
  {
    const std::lock_guard lock(mutex_);
    while (Line* line = NextLine()) {
      Ticket& ticket = *line->waiters.front().ticket;
      ticket.preparing_ = true;
      ticket.charge_.Set(ticket.working_bytes_);
      ++line->preparing;
      if (ticket.is_large()) ++preparing_large_;
      starting.splice(starting.end(), line->waiters, line->waiters.begin());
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
