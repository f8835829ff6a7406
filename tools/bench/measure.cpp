#include "tools/bench/measure.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "engine/tasks/generate/batcher.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Streams of random tokens, each with KV pages of its own.
class Streams {
 public:
  Streams(Decoder& decoder, PagePool& pages, int count)
      : limits_(decoder.limits()),
        batcher_(decoder),
        caches_(count, KvSequence(pages, decoder.layout())) {}

  // Continues each stream's cache, and returns the seconds that took. Only Keep changes the caches.
  Result<double> Run(int prompt_tokens, int new_tokens) {
    generations_.clear();
    std::vector<Generation*> running;
    for (const KvSequence& cache : caches_) {
      GenerationRequest request{.prompt = {cache.tokens().begin(), cache.tokens().end()},
                                .max_tokens = new_tokens,
                                .speculate = false};
      for (int i = 0; i < prompt_tokens; ++i) {
        request.prompt.push_back(static_cast<TokenId>(random_() % limits_.vocabulary_size));
      }
      HEARTH_ASSIGN(generations_.emplace_back(),
                    Generation::Start(limits_, nullptr, std::move(request), cache));
      running.push_back(generations_.back().get());
    }
    const auto start = Clock::now();
    while (!std::all_of(running.begin(), running.end(), std::mem_fn(&Generation::done))) {
      batcher_.Step(running);
    }
    const double seconds = SecondsSince(start);
    for (const Generation* generation : running) HEARTH_TRY(generation->outcome());
    return seconds;
  }

  void Keep() {
    for (size_t i = 0; i < caches_.size(); ++i) caches_[i] = generations_[i]->cache();
  }

  void Forget() { generations_.clear(); }

 private:
  DecoderLimits limits_;
  Batcher batcher_;
  std::vector<KvSequence> caches_;
  std::vector<std::unique_ptr<Generation>> generations_;
  std::mt19937 random_;
};

void MoveShare(Profile& from, double share, Profile& to) {
  for (auto& [label, seconds] : from.seconds_by_operator) {
    to.seconds_by_operator[label] += std::exchange(seconds, 0) * share;
  }
}

}  // namespace

Result<LoadedModel> LoadedModel::Load(const BenchSetup& setup) {
  HEARTH_ASSIGN(auto model, Model::Load(setup.package));
  if (setup.device == nullptr) return LoadedModel{std::move(model)};
  return LoadedModel{std::move(model), std::make_unique<gpu::ModelContext>(*setup.device)};
}

Result<std::unique_ptr<Decoder>> LoadedModel::CreateDecoder(ThreadPool& threads,
                                                            DecoderOptions options) const {
  options.gpu = gpu.get();
  return hearth::CreateDecoder(model, threads, options);
}

Spread Spread::Of(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::sort(samples.begin(), samples.end());
  const size_t count = samples.size();
  return {(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples.front(), samples.back()};
}

Result<Startup> MeasureStartup(const BenchSetup& setup) {
  std::vector<double> load_ms, first_token_ms;
  for (int run = -setup.warmups; run < setup.runs; ++run) {
    const auto start = Clock::now();
    ThreadPool threads(setup.threads);
    HEARTH_ASSIGN(const LoadedModel fresh, LoadedModel::Load(setup));
    HEARTH_ASSIGN(const auto decoder, fresh.CreateDecoder(threads, setup.decoder));
    const double loaded = SecondsSince(start);
    PagePool pages;
    Streams streams(*decoder, pages, 1);
    HEARTH_TRY(streams.Run(1, 1));
    if (run < 0) continue;
    first_token_ms.push_back(SecondsSince(start) * 1e3);
    load_ms.push_back(loaded * 1e3);
  }
  return Startup{Spread::Of(load_ms), Spread::Of(first_token_ms)};
}

Result<Throughput> MeasureThroughput(const BenchSetup& setup, const Workload& workload) {
  Profile profile;
  DecoderOptions options = setup.decoder;
  if (setup.profile) options.profile = &profile;
  ThreadPool threads(setup.threads);
  HEARTH_ASSIGN(const LoadedModel fresh, LoadedModel::Load(setup));
  const int longest = workload.depth + std::max(workload.prompt_tokens, workload.new_tokens) + 1;
  if (longest > fresh.model->info().context_length) {
    return Fail(ErrorCode::kContextOverflow,
                "the run needs {} tokens and the model's context has {}; lower --depth, "
                "--prompt-tokens or --new-tokens",
                longest, fresh.model->info().context_length);
  }
  HEARTH_ASSIGN(const auto decoder, fresh.CreateDecoder(threads, options));
  PagePool pages;
  Streams streams(*decoder, pages, workload.streams);
  // Even with no warm-up, one token maps the weights.
  HEARTH_TRY(streams.Run(std::max(workload.depth, 1), 1));
  if (workload.depth > 0) streams.Keep();

  Throughput result{workload};
  Profile untimed;
  MoveShare(profile, 0, untimed);
  std::vector<double> prefill, decode, private_mb;
  for (int run = -setup.warmups; run < setup.runs; ++run) {
    const auto time = [&](int prompt_tokens, int new_tokens, std::vector<double>& speeds,
                          Profile& total) -> Status {
      if (prompt_tokens == 0 || new_tokens == 0) return {};
      HEARTH_ASSIGN(const double seconds, streams.Run(prompt_tokens, new_tokens));
      MoveShare(profile, run < 0 ? 0 : 1.0 / setup.runs, total);
      if (run >= 0) speeds.push_back(workload.streams * prompt_tokens * new_tokens / seconds);
      result.kv_mb = std::max(result.kv_mb, static_cast<double>(pages.used_bytes()) / 1e6);
      return {};
    };
    HEARTH_TRY(time(workload.prompt_tokens, 1, prefill, result.prefill_profile));
    HEARTH_TRY(time(1, workload.new_tokens, decode, result.decode_profile));
    // What is left in the pool after this is whole pages, all resident, or nothing.
    streams.Forget();
    const uint64_t resident = PrivateMemoryBytes();
    private_mb.push_back(static_cast<double>(resident - std::min(resident, pages.used_bytes())) /
                         1e6);
  }
  result.prefill = Spread::Of(prefill);
  result.decode = Spread::Of(decode);
  result.private_mb = Spread::Of(private_mb);
  return result;
}

}  // namespace hearth
