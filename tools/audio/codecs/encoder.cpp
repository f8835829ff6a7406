// Encodes speech as it is made, so the output never seeks.
#include <utility>

#include "tools/audio/codecs/libav.h"

namespace hearth::libav {
namespace {

// Ample for one voice, in any lossy codec.
constexpr int kBitsPerSecond = 64'000;
// For codecs that take frames of any size.
constexpr int kFrameSamples = 1024;

class Encoder final : public AudioEncoder {
 public:
  Status Open(const Encoding& encoding, int input_rate) {
    const AVCodec* codec = avcodec_find_encoder_by_name(encoding.codec);
    if (codec == nullptr)
      return Fail(ErrorCode::kUnsupported, "FFmpeg was built without {}", encoding.codec);
    codec_.reset(avcodec_alloc_context3(codec));
    codec_->sample_fmt = codec->sample_fmts[0];
    codec_->sample_rate = encoding.rate;
    codec_->time_base = {1, encoding.rate};
    codec_->bit_rate = kBitsPerSecond;
    av_channel_layout_default(&codec_->ch_layout, 1);
    HEARTH_TRY(Check(avcodec_open2(codec_.get(), codec, nullptr)));
    HEARTH_ASSIGN(resampler_, MakeResampler({AV_SAMPLE_FMT_S16, input_rate, 1},
                                            {codec_->sample_fmt, encoding.rate, 1}));

    AVFormatContext* file = nullptr;
    HEARTH_TRY(Check(avformat_alloc_output_context2(&file, nullptr, encoding.container, nullptr)));
    file_.reset(file);
    constexpr int kBufferBytes = 4096;
    // The type of `bytes` differs between versions of FFmpeg.
    const auto append = [](void* output, auto* bytes, int count) {
      static_cast<std::string*>(output)->append(reinterpret_cast<const char*>(bytes), count);
      return count;
    };
    io_.reset(avio_alloc_context(static_cast<uint8_t*>(av_malloc(kBufferBytes)), kBufferBytes, 1,
                                 &output_, nullptr, append, nullptr));
    file->pb = io_.get();
    // Without FFmpeg's name, a WAV has the plain header that simple players assume.
    file->flags |= AVFMT_FLAG_BITEXACT;
    AVStream* stream = avformat_new_stream(file, nullptr);
    HEARTH_TRY(Check(avcodec_parameters_from_context(stream->codecpar, codec_.get())));
    AVDictionary* options = nullptr;
    // Ogg would hold back a second at a time.
    av_dict_set_int(&options, "page_duration", AV_TIME_BASE / 10, 0);
    const int outcome = avformat_write_header(file, &options);
    av_dict_free(&options);
    return Check(outcome);
  }

  Result<std::string> Write(std::span<const int16_t> mono) override {
    if (!mono.empty()) HEARTH_TRY(Resample(mono));
    while (waiting_.size() >= FrameBytes()) HEARTH_TRY(EncodeFrame());
    return TakeOutput();
  }

  Result<std::string> Finish() override {
    HEARTH_TRY(Resample({}));
    while (!waiting_.empty()) HEARTH_TRY(EncodeFrame());
    HEARTH_TRY(Encode(nullptr));
    HEARTH_TRY(Check(av_write_trailer(file_.get())));
    return TakeOutput();
  }

 private:
  size_t SampleBytes() const { return av_get_bytes_per_sample(codec_->sample_fmt); }
  size_t FrameBytes() const {
    return SampleBytes() * (codec_->frame_size > 0 ? codec_->frame_size : kFrameSamples);
  }

  // With no samples, it empties the filter.
  Status Resample(std::span<const int16_t> mono) {
    const int count = static_cast<int>(mono.size()),
              room = swr_get_out_samples(resampler_.get(), count);
    const size_t had = waiting_.size();
    waiting_.resize(had + room * SampleBytes());
    uint8_t* to = waiting_.data() + had;
    const auto* from = reinterpret_cast<const uint8_t*>(mono.data());
    const int made = swr_convert(resampler_.get(), &to, room, count > 0 ? &from : nullptr, count);
    HEARTH_TRY(Check(made));
    waiting_.resize(had + made * SampleBytes());
    return {};
  }

  Status EncodeFrame() {
    const auto bytes = static_cast<ptrdiff_t>(std::min(waiting_.size(), FrameBytes()));
    const Owned<AVFrame> frame(av_frame_alloc());
    frame->format = codec_->sample_fmt;
    frame->ch_layout = codec_->ch_layout;
    frame->nb_samples = static_cast<int>(bytes / SampleBytes());
    frame->pts = std::exchange(encoded_samples_, encoded_samples_ + frame->nb_samples);
    HEARTH_TRY(Check(av_frame_get_buffer(frame.get(), 0)));
    std::copy_n(waiting_.begin(), bytes, frame->data[0]);
    waiting_.erase(waiting_.begin(), waiting_.begin() + bytes);
    return Encode(frame.get());
  }

  // A null frame is the end.
  Status Encode(const AVFrame* frame) {
    HEARTH_TRY(Check(avcodec_send_frame(codec_.get(), frame)));
    const Owned<AVPacket> packet(av_packet_alloc());
    for (;;) {
      const int outcome = avcodec_receive_packet(codec_.get(), packet.get());
      if (outcome == AVERROR(EAGAIN) || outcome == AVERROR_EOF) return {};
      HEARTH_TRY(Check(outcome));
      av_packet_rescale_ts(packet.get(), codec_->time_base, file_->streams[0]->time_base);
      HEARTH_TRY(Check(av_write_frame(file_.get(), packet.get())));
    }
  }

  std::string TakeOutput() {
    avio_flush(io_.get());
    return std::exchange(output_, {});
  }

  std::string output_;
  Owned<AVIOContext> io_;
  std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> file_{nullptr,
                                                                     avformat_free_context};
  Owned<AVCodecContext> codec_;
  Owned<SwrContext> resampler_;
  std::vector<uint8_t> waiting_;  // Resampled, but less than a frame.
  int64_t encoded_samples_ = 0;
};

}  // namespace

Result<std::unique_ptr<AudioEncoder>> OpenEncoder(const Encoding& encoding, int input_rate) {
  LoggedError().clear();
  auto encoder = std::make_unique<Encoder>();
  HEARTH_TRY(encoder->Open(encoding, input_rate));
  return encoder;
}

}  // namespace hearth::libav
