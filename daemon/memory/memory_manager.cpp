#include "daemon/memory/memory_manager.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "engine/base/log.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// Bounds the time of a lookup, which scans every sequence.
constexpr size_t kMaxIdleSequences = 256;

// Freed tensor memory that is kept between runs, so that a small model never waits for fresh pages.
constexpr uint64_t kSpareTensorBytes = 32 << 20;

// Well within the time that systemd gives a service to stop.
constexpr std::chrono::seconds kLongestFinalSave(30);

DecoderOptions OptionsOf(const Config& config, TensorMemory memory) {
  DecoderOptions options;
  options.step_rows = config.step_rows;
  options.kv_type = config.kv_type;
  options.kernel_set = config.kernel_set;
  options.memory = std::move(memory);
  return options;
}

std::string NumericsOf(const Config& config) {
  return fmt::format("{} {} {}", config.kv_type ? Name(*config.kv_type) : "auto", config.kernel_set,
                     kNumericsVersion);
}

}  // namespace

MemoryManager::MemoryManager(const Config& config, ThreadPool& threads, Mailbox& mailbox,
                             const Ledger& ledger, gpu::Aside aside)
    : budget_{config.memory_budget, config.max_kv_per_uid,
              OptionsOf(
                  config,
                  TensorMemory(SaturatingSub(config.memory_budget, Budget::kOwnBytes),
                               std::bind_front(&MemoryManager::EvictAtOnce, this),
                               std::bind_front(&MemoryManager::EvictAfterFailedAllocation, this)))},
      save_after_(config.snapshot_idle_seconds),
      threads_(threads),
      mailbox_(mailbox),
      ledger_(ledger),
      gpus_(config, std::move(aside)),
      pages_(UINT64_MAX, std::bind_front(&MemoryManager::EvictAfterFailedAllocation, this)),
      snapshots_(config.state_dir, {config.snapshot_quota, config.snapshot_daily_writes},
                 NumericsOf(config)) {}

std::list<MemoryManager::Resident>::iterator MemoryManager::Find(const Model* model) {
  return std::ranges::find(models_, model,
                           [](const Resident& each) { return each.served->model.get(); });
}

void MemoryManager::Measure(bool with_heap) {
  while (!HeapReserve::Refill() && EvictAfterFailedAllocation()) {
  }
  pins_ = budget_.pins->Get();
  if (with_heap) {
    uint64_t counted = pages_.used_bytes() + tensors().held_bytes();
    // Only a software device's memory is the process's own.
    const bool is_own = gpus_.is_software();
    counted += gpus_.spare_page_bytes();
    if (!is_own) counted = SaturatingSub(counted, gpus_.page_bytes());
    for (const Resident& each : models_) {
      const Model& model = *each.served->model;
      counted += model.info().metadata_bytes;
      if (!each.gpu || each.runner) counted += WorkingBytes(model, budget_.options);
      if (each.gpu && is_own) counted += each.gpu->context.bytes();
    }
    heap_bytes_ = SaturatingSub(PrivateMemoryBytes(), counted);
  }
  // The ledger also has what is promised to requests, and is not on the heap yet.
  overhead_bytes_ = std::max(heap_bytes_, Budget::kOwnBytes + ledger_.total_bytes());
}

std::set<const Model*> MemoryManager::pinned() const {
  std::set<const Model*> models;
  for (const auto& served : pins_) models.insert({served->model.get(), &served->model->base()});
  return models;
}

uint64_t MemoryManager::Shortfall(uint64_t more_bytes) {
  std::set<const Model*> models = claims_.models;
  for (const Resident& each : models_) models.insert(each.served->model.get());
  uint64_t bytes = pages_.used_bytes() + tensors().held_bytes() + more_bytes;
  for (const Model* model : models) bytes += BytesToHold(*model);
  return SaturatingSub(bytes, Capacity());
}

// Evicts down to max_kv_per_uid. Returns whether some user's jobs must wait for KV to be saved.
bool MemoryManager::EnforceUserLimits() {
  if (budget_.kv_bytes_per_uid == 0) return false;
  bool waits = false;
  for (const auto& [uid, idle] : idle_.BytesByUser()) {
    for (Eviction last = Eviction::kDone; last == Eviction::kDone;) {
      const uint64_t excess =
          SaturatingSub(claims_.kv_bytes[uid] + idle_.BytesByUser()[uid], budget_.kv_bytes_per_uid);
      last = excess == 0 ? Eviction::kNothingLeft : EvictKv(uid, excess);
      waits |= last == Eviction::kWaits && claims_.kv_bytes[uid] > 0;
    }
  }
  return waits;
}

bool MemoryManager::MakeRoom(Claims claims) {
  claims_ = std::move(claims);
  const bool waits = EnforceUserLimits();
  if (Shortfall(claims_.new_bytes) > 0) tensors().Trim(0);
  if (!EvictUntilFits(claims_.new_bytes)) return false;
  LeaveGpuIfShort();
  return !waits;
}

bool MemoryManager::EvictUntilFits(uint64_t more_bytes) {
  while (const uint64_t wanted = Shortfall(more_bytes)) {
    Eviction eviction = EvictKv(std::nullopt, wanted);
    if (eviction == Eviction::kNothingLeft && saving_ && saving_->holds_pages()) {
      if (saving_->has_conversation() && !claims_.interactive) return false;
      CutSaveShort();
      continue;
    }
    if (eviction == Eviction::kNothingLeft)
      eviction = EvictModel("to make room in the memory budget");
    if (eviction != Eviction::kDone) return eviction == Eviction::kNothingLeft;
  }
  return true;
}

void MemoryManager::EvictAtOnce(uint64_t more_bytes) {
  const bool interactive = std::exchange(claims_.interactive, true);
  if (Shortfall(more_bytes) > 0) tensors().Trim(0);
  EvictUntilFits(more_bytes);
  claims_.interactive = interactive;
}

// The system has refused memory that the budget allows. False if nothing idle is left.
bool MemoryManager::EvictAfterFailedAllocation() {
  const uint64_t held = tensors().held_bytes();
  tensors().Trim(0);
  if (tensors().held_bytes() < held) return true;
  const bool interactive = std::exchange(claims_.interactive, true);
  const Eviction eviction = EvictKv(std::nullopt, UINT64_MAX);
  claims_.interactive = interactive;
  return eviction == Eviction::kDone || EvictModel("an allocation failed") == Eviction::kDone;
}

// Takes pages from the end, since the rest of a prefix is still of use.
MemoryManager::Eviction MemoryManager::EvictKv(std::optional<uid_t> uid, uint64_t wanted_bytes) {
  const auto victim = idle_.Victim(uid);
  if (victim == idle_.entries().end()) return Eviction::kNothingLeft;
  const bool is_being_saved = saving_ && saving_->Holds(victim->sequence);
  // Only a conversation's KV is worth waiting for the disk, and never for an interactive job.
  if (victim->has_conversation() && !claims_.interactive &&
      (is_being_saved || WantsSaving(*victim))) {
    if (!saving_) StartSaving(*victim);
    return Eviction::kWaits;
  }
  // A cold prefix may start with the same pages as the conversation that is being saved.
  if (is_being_saved && (claims_.interactive || !saving_->has_conversation())) CutSaveShort();
  const KvSequence& sequence = victim->sequence;
  victim->ShrinkTo(SaturatingSub(sequence.bytes(), wanted_bytes));
  if (sequence.size() == 0) idle_.entries().erase(victim);
  return Eviction::kDone;
}

MemoryManager::Eviction MemoryManager::EvictModel(std::string_view why) {
  for (auto resident = models_.end(); resident != models_.begin();) {
    if (claims_.models.contains((--resident)->served->model.get())) continue;
    Unload(resident, why);
    return Eviction::kDone;
  }
  return Eviction::kNothingLeft;
}

void MemoryManager::Unload(std::list<Resident>::iterator resident, std::string_view why) {
  Log(LogLevel::kInfo, "unloaded model '{}': {}", resident->served->name, why);
  // A job that waits keeps it mapped.
  const Model& model = *resident->served->model;
  model.package().ReleasePages();
  if (const auto gpu = GpuOf(model); gpu && model.adapter() != nullptr)
    gpu->context.Forget(model.package());
  models_.erase(resident);
}

Status MemoryManager::Load(const std::shared_ptr<const ServedModel>& served, bool steps_on_cpu) {
  auto resident = Find(served->model.get());
  if (resident == models_.end()) {
    resident = models_.insert(resident, {served});
    Log(LogLevel::kInfo, "loaded model '{}'", served->name);
  }
  resident->served = served;
  models_.splice(models_.begin(), models_, resident);
  if (const Status sound = served->model->package().VerifyWeights(threads_); !sound) {
    served->retired = true;
    return CannotLoad(served->name, sound.error());
  }
  if (served->base) return Load(served->base, steps_on_cpu);
  if (!steps_on_cpu || resident->runner) return {};
  Result<std::unique_ptr<Decoder>> decoder;
  do {
    decoder = CreateDecoder(served->model, threads_, budget_.options);
  } while (!decoder && decoder.error().code == ErrorCode::kResourceExhausted &&
           EvictAfterFailedAllocation());
  if (!decoder) return Failure(decoder.error());
  resident->runner = std::make_unique<Runner>(std::move(*decoder),
                                              StepCosts::OfKernelSet(budget_.options.kernel_set));
  return {};
}

void MemoryManager::Keep(const KvScope& scope, const Model& model, KvSequence sequence,
                         const KvOwner& owner, int lasting_tokens) {
  std::erase_if(slots_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<const PageSlots> slots = slots_[scope.package].lock();
  if (!slots) {
    slots = std::make_shared<const PageSlots>(model.SlotsOfPage(budget_.KvTypeOf(model)));
    slots_[scope.package] = slots;
  }
  const KvShare share{sequence.size(), lasting_tokens};
  idle_.Keep({scope, std::move(sequence), {{owner, share}}, std::move(slots)});
}

void MemoryManager::Retain(KvScope scope, const KvOwner& conversation, std::vector<TokenId> tokens,
                           Erased done) {
  // The caller cannot know the device, and the model need not be loaded.
  const auto latest = std::ranges::find_if(idle_.entries(), [&](const IdleKv& entry) {
    return entry.scope.uid == scope.uid && entry.scope.package == scope.package;
  });
  if (latest != idle_.entries().end()) scope.device = latest->scope.device;
  CutSaveShort();
  idle_.Retain(scope, conversation, tokens);
  tiles_.EraseUser(scope.uid);
  std::vector<KvScope> scopes;
  for (const std::string& device : std::set<std::string>{"", gpus_.last_identity()})
    scopes.emplace_back(scope).device = device;
  writer_.Post([=, this, tokens = std::move(tokens), done = std::move(done)] {
    mailbox_.Post(std::bind_front(done, snapshots_.Retain(scopes, conversation, tokens)));
  });
}

void MemoryManager::EraseUser(uid_t uid, Erased done) {
  CutSaveShort();
  idle_.entries().remove_if([&](const IdleKv& entry) { return entry.scope.uid == uid; });
  tiles_.EraseUser(uid);
  writer_.Post([this, uid, done = std::move(done)] {
    mailbox_.Post(std::bind_front(done, snapshots_.EraseUser(uid)));
  });
}

void MemoryManager::StartSaving(IdleKv& entry) {
  saving_.emplace(entry);
  for (auto& [owner, share] : entry.shares) share.saved = true;
  writer_.Post([this] {
    snapshots_.Save(*saving_, /*may_evict=*/true, [this] { return !stopping_; });
    mailbox_.Post([this] { saving_.reset(); });
  });
}

// Whatever remains of that KV is saved later. The pages already on disk are not written again.
void MemoryManager::CutSaveShort() {
  if (!saving_ || !saving_->holds_pages()) return;
  for (IdleKv& entry : idle_.entries()) {
    if (!saving_->Holds(entry.sequence)) continue;
    for (auto& [owner, share] : entry.shares) share.saved = false;
  }
  saving_->TakeBack();
}

bool MemoryManager::Restore(const KvScope& scope, std::span<const TokenId> tokens,
                            KvSequence& cache, const Call& call, std::function<void()> done) {
  struct Transfer {
    std::vector<SavedBlock> blocks;
    std::vector<uint8_t> read;
    std::atomic<size_t> unfinished;
  };
  const int first = cache.size() / kPageTokens;
  const bool needs_all = cache.layout().needs_checkpoints();
  std::vector<SavedBlock> blocks =
      needs_all ? snapshots_.FindCheckpoint(scope, tokens, cache.layout(), cache.size())
                : snapshots_.Find(scope, tokens, first);
  // The last token is computed in any case.
  if (blocks.empty() ||
      std::min<int64_t>(blocks.back().end, std::ssize(tokens) - 1) <= cache.size())
    return false;
  if (!needs_all) cache.Rewind(first * kPageTokens);
  if (!cache.ReserveToRestore(blocks.back().end - cache.size())) return false;

  const size_t count = blocks.size();
  const std::shared_ptr<Transfer> transfer(
      new Transfer{std::move(blocks), std::vector<uint8_t>(count), count});
  const auto finish = [=, &cache, done = std::move(done)] {
    const size_t sound = std::ranges::find(transfer->read, 0) - transfer->read.begin();
    if (sound == count || (sound > 0 && !needs_all)) {
      cache.Append(tokens.first(transfer->blocks[sound - 1].end).subspan(cache.size()));
    } else {
      cache.AbandonReserved();
      cache.Rewind(first * kPageTokens);
    }
    done();
  };
  for (size_t index = 0; index < count; ++index) {
    const SavedBlock& block = transfer->blocks[index];
    const size_t bytes = cache.layout().BytesOf(block.kind);
    const std::span into(bytes == 0                        ? nullptr
                         : block.kind == BlockKind::kState ? cache.state()
                                                           : cache.page(block.page(), block.kind),
                         bytes);
    // Reading hashes what was read, which is very slow in some GPUs' memory.
    const size_t staged_bytes = cache.allocator() != nullptr ? bytes : 0;
    readers_.Post(call.flow(), [this, transfer, index, into, staged_bytes, finish, &call] {
      const Result<Buffer> staged = Buffer::Allocate(staged_bytes);
      transfer->read[index] =
          staged && !call.cancelled() &&
          snapshots_.Read(transfer->blocks[index].name,
                          staged_bytes > 0 ? std::span(staged->data(), staged_bytes) : into);
      if (transfer->read[index] != 0) std::copy_n(staged->data(), staged_bytes, into.data());
      if (--transfer->unfinished == 0) mailbox_.Post(finish);
    });
  }
  return true;
}

void MemoryManager::Read(const Flow& flow, std::function<void()> read, std::function<void()> done) {
  readers_.Post(flow, [this, read = std::move(read), done = std::move(done)] {
    read();
    mailbox_.Post(done);
  });
}

std::optional<Clock::time_point> MemoryManager::NextSave() {
  std::optional<Clock::time_point> next;
  for (const IdleKv& entry : idle_.entries()) {
    if (saving_ || !WantsSaving(entry)) continue;
    next = std::min(entry.since + save_after_, next.value_or(Clock::time_point::max()));
  }
  return next;
}

void MemoryManager::DoHousekeeping() {
  for (auto next = models_.begin(); next != models_.end();) {
    const auto resident = next++;
    if (!resident->served->is_retired() || claims_.models.contains(resident->served->model.get()))
      continue;
    const std::string hash = resident->served->hash();
    Unload(resident, "it was replaced or removed, or its file changed");
    if (std::ranges::any_of(models_,
                            [&](const Resident& each) { return each.served->hash() == hash; }))
      continue;
    idle_.entries().remove_if([&](const IdleKv& entry) { return entry.scope.package == hash; });
  }
  while (shrinking_ || idle_.entries().size() > kMaxIdleSequences) {
    const Eviction eviction = EvictKv(std::nullopt, UINT64_MAX);
    if (eviction == Eviction::kNothingLeft) shrinking_ = false;
    if (eviction != Eviction::kDone) break;
  }
  for (IdleKv& entry : idle_.entries()) {
    if (!saving_ && WantsSaving(entry) && Clock::now() >= entry.since + save_after_)
      StartSaving(entry);
  }
}

void MemoryManager::GiveBackSpare() {
  for (const Resident& each : models_) {
    if (each.gpu) each.gpu->context.Trim();
  }
  tensors().Trim(kSpareTensorBytes);
  malloc_trim(0);
}

void MemoryManager::Shrink() {
  tiles_.Clear();
  tensors().Trim(0);
  malloc_trim(0);
  KvStore::Entries& entries = idle_.entries();
  if (entries.remove_if([](const IdleKv& entry) { return !entry.has_conversation(); }) > 0) return;
  shrinking_ = !entries.empty();
  while (!shrinking_ && EvictModel("the system is short of memory") == Eviction::kDone) {
  }
}

void MemoryManager::Describe(ipc::DaemonStatus& status) {
  uint64_t model_bytes = 0;
  for (const Resident& each : models_) {
    status.add_loaded_models(each.served->name);
    model_bytes += Budget::PackageBytes(*each.served->model);
  }
  DescribeDevices(status);
  status.set_model_bytes(model_bytes);
  status.set_kv_bytes(pages_.used_bytes());
  status.set_tensor_bytes(tensors().held_bytes());
  status.set_snapshot_bytes(snapshots_.bytes());
  status.set_snapshot_written_bytes(snapshots_.written_bytes());
  status.set_memory_budget_bytes(budget_.total_bytes);
}

void MemoryManager::StopTransfers() {
  stopping_ = true;
  readers_.Stop();
  writer_.Stop();
}

void MemoryManager::SaveAll() {
  if (snapshots_.quota() == 0) return;
  const Clock::time_point end = Clock::now() + kLongestFinalSave;
  const auto goes_on = [&] { return Clock::now() < end; };
  // The most valuable come first, and the later ones may not push them out of the quota.
  KvStore::Entries& entries = idle_.entries();
  entries.sort([](const IdleKv& a, const IdleKv& b) {
    return a.has_conversation() && !b.has_conversation();
  });
  uint64_t bytes = 0;
  for (IdleKv& entry : entries) {
    // A save may have been cut short, or its pages evicted since.
    for (auto& [owner, share] : entry.shares) share.saved = false;
    if (!entry.wants_saving()) continue;
    const bool fits = bytes == 0 || bytes + entry.sequence.bytes() < snapshots_.quota();
    snapshots_.Save(KvLoan(entry), /*may_evict=*/fits, goes_on);
    bytes += entry.sequence.bytes();
  }
  snapshots_.StoreAtStop();
}

}  // namespace hearth
