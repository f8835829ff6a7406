// A request has one rate and one count of channels, but files that were joined need not.
#include <soxr.h>

#include <span>

#include "engine/tasks/transcribe/downmix.h"
#include "tools/transcribe/audio_decoder.h"

namespace hearth {
namespace {

class FormatKeeper final : public AudioDecoder {
 public:
  explicit FormatKeeper(std::unique_ptr<AudioDecoder> source)
      : source_(std::move(source)), kept_(source_->format()), current_(kept_) {}

  Result<std::vector<float>> Read() override {
    std::vector<float> converted;
    while (converted.empty() && !ended_) {
      HEARTH_ASSIGN(std::vector<float> samples, source_->Read());
      ended_ = samples.empty();
      if (ended_ || source_->format() != current_) {
        if (filter_) HEARTH_TRY(Resample({}, converted));
        filter_.reset();
        current_ = source_->format();
      }
      if (current_ == kept_) {
        converted.insert(converted.end(), samples.begin(), samples.end());
      } else if (!ended_) {
        // The daemon mixes the channels anyway.
        std::vector<float> mono;
        Downmix(samples, current_.channels, mono);
        HEARTH_TRY(Resample(mono, converted));
      }
    }
    return converted;
  }

  AudioFormat format() const override { return kept_; }
  std::optional<double> seconds() const override { return source_->seconds(); }

 private:
  // Appends to `converted`. With no samples, it empties the filter.
  Status Resample(std::span<const float> mono, std::vector<float>& converted) {
    soxr_error_t error = nullptr;
    if (!filter_) {
      filter_.reset(soxr_create(current_.rate, kept_.rate, 1, &error, nullptr, nullptr, nullptr));
    }
    // A second is more than a piece and the filter's delay together.
    std::vector<float> out(kept_.rate);
    size_t made = 0;
    if (error == nullptr) {
      error = soxr_process(filter_.get(), mono.data(), mono.size(), nullptr, out.data(), out.size(),
                           &made);
    }
    if (error != nullptr) return Fail(ErrorCode::kBadFile, "cannot resample: {}", error);
    for (const float sample : std::span(out).first(made)) {
      converted.insert(converted.end(), kept_.channels, sample);
    }
    return {};
  }

  const std::unique_ptr<AudioDecoder> source_;
  const AudioFormat kept_;
  AudioFormat current_;
  std::unique_ptr<soxr, void (*)(soxr_t)> filter_{nullptr, soxr_delete};
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<AudioDecoder> KeepFirstFormat(std::unique_ptr<AudioDecoder> decoder) {
  return std::make_unique<FormatKeeper>(std::move(decoder));
}

}  // namespace hearth
