#include "tools/smoke/try_task.h"

#include <cmath>
#include <numeric>

namespace hearth {
namespace {

client::Result<client::Stream> StartTranscribing(client::Client& daemon, const std::string& model) {
  // A second of a tone that swells, since silence would not reach the model.
  std::vector<int16_t> samples(16000);
  for (int at = 0; at < std::ssize(samples); ++at)
    samples[at] = static_cast<int16_t>(std::sin(at * 0.1) * at);
  auto stream = daemon.Start(client::SpeechRequest{model});
  if (!stream) return stream;
  if (const auto sent = stream->WriteAudio(samples.data(), 2 * samples.size()); !sent)
    return sent.error();
  if (const auto ended = stream->EndAudio(); !ended) return ended.error();
  return stream;
}

client::Result<client::Stream> StartTask(client::Client& daemon, const std::string& model,
                                         bool has_tokenizer, const std::string& task) {
  if (task == "embed") return daemon.Start(client::EmbeddingRequest{model, {"Tea"}});
  if (task == "rerank") return daemon.Start(client::RerankRequest{model, "Tea?", {"Tea."}});
  if (task == "speak") return daemon.Start(client::SpeakRequest{model, "Tea."});
  if (task == "transcribe") return StartTranscribing(daemon, model);
  client::Request request{.model = model, .input = "Tea", .max_tokens = 1};
  if (!has_tokenizer) request.input = client::Tokens{0};
  if (task == "see") {
    client::Picture picture{.width = 64,
                            .height = 64,
                            .rgb = std::vector<uint8_t>(size_t{64} * 64 * 3),
                            .max_tiles = 1};
    std::iota(picture.rgb.begin(), picture.rgb.end(), uint8_t{0});
    request.input = client::Chat{{{.role = "user", .content = "Tea?", .pictures = {picture}}}};
  }
  return daemon.Start(request);
}

}  // namespace

client::Result<std::string> TryTask(client::Client& daemon, const std::string& model,
                                    bool has_tokenizer, const std::string& task) {
  auto stream = StartTask(daemon, model, has_tokenizer, task);
  const auto answer = stream ? stream->Collect() : stream.error();
  if (!answer) return answer.error();
  const auto verdict = [](bool has_result, std::string words) -> client::Result<std::string> {
    if (has_result) return words;
    return client::Error{HEARTH_ERROR_INTERNAL, "the request ended without a result"};
  };
  if (task == "embed") return verdict(!answer->embeddings.empty(), "a text gets a vector");
  if (task == "rerank") return verdict(!answer->scores.empty(), "a document gets a score");
  if (task == "speak") return verdict(!answer->samples.empty(), "a word gets its sound");
  if (task == "transcribe")
    return verdict(answer->finish.audio_seconds > 0, "a second of audio is heard");
  return verdict(answer->finish.reason != HEARTH_FINISH_CANCELLED,
                 task == "see" ? "a picture gets an answer" : "a prompt gets an answer");
}

}  // namespace hearth
