// Decodes the first audio stream of a file that nobody vouches for.
#include <unistd.h>

extern "C" {
#include <libavutil/avstring.h>
}

#include <cmath>
#include <utility>

#include "engine/tasks/transcribe/downmix.h"
#include "tools/audio/codecs/damage.h"

namespace hearth::libav {
namespace {

// FFmpeg also reads playlists and scripts, which open other files and URLs, and hundreds of codecs
// that are seldom looked at. Only these get to parse a file.
constexpr char kContainers[] = "aac,aiff,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav";
constexpr char kDecoders[] =
    "aac,adpcm_ima_wav,adpcm_ms,alac,flac,gsm_ms,mp2,mp3float,opus,vorbis,pcm_alaw,pcm_mulaw,"
    "pcm_s8,pcm_u8,pcm_s16le,pcm_s16be,pcm_s24le,pcm_s24be,pcm_s32le,pcm_s32be,pcm_f32le,"
    "pcm_f32be,pcm_f64le,pcm_f64be";

// Any bytes hold something like one MP3 frame, which scores 1.
constexpr int kLeastProbeScore = 5;

// The daemon's limits. They also bound what the resampler makes of one frame.
constexpr int kLeastRate = 4000, kMostRate = 384'000;

class Decoder final : public AudioDecoder {
 public:
  explicit Decoder(int fd) : fd_(fd) {}

  Status Open() {
    HEARTH_ASSIGN(const AVInputFormat* container, Probe());
    // A file that starts as it should is damaged, and not in another format.
    damage_ = ReadHeader(container);
    ended_ = !damage_;
    if (ended_) return {};
    for (AVStream* stream : std::span(file_->streams, file_->nb_streams)) {
      const bool is_audio = stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
      if (is_audio && stream_ == nullptr) stream_ = stream;
      if (stream != stream_) stream->discard = AVDISCARD_ALL;
    }
    if (stream_ == nullptr) return Fail(ErrorCode::kBadFile, "it has no sound");
    const AVCodec* codec = avcodec_find_decoder(stream_->codecpar->codec_id);
    if (codec == nullptr || av_match_name(codec->name, kDecoders) == 0)
      return Fail(ErrorCode::kBadFile, "its codec, {}, is not supported",
                  avcodec_get_name(stream_->codecpar->codec_id));
    codec_.reset(avcodec_alloc_context3(codec));
    HEARTH_TRY(Check(avcodec_parameters_to_context(codec_.get(), stream_->codecpar)));
    codec_->pkt_timebase = stream_->time_base;
    codec_->err_recognition = AV_EF_CRCCHECK;
    HEARTH_TRY(Check(avcodec_open2(codec_.get(), codec, nullptr)));
    // Only the samples are sure to have the rate.
    while (samples_.empty() && !ended_) DecodePacket();
    return {};
  }

  Result<std::vector<float>> Read() override {
    while (!ended_ && std::ssize(samples_) < int64_t{kept_.rate} / 10 * kept_.channels)
      DecodePacket();
    if (samples_.empty()) HEARTH_TRY(damage_);
    return std::exchange(samples_, {});
  }

  AudioFormat format() const override {
    return kept_.rate > 0 ? AudioFormat{kept_.rate, kept_.channels} : AudioFormat();
  }

  std::optional<double> seconds() const override {
    if (stream_ == nullptr) return std::nullopt;
    if (stream_->duration > 0)
      return static_cast<double>(stream_->duration) * av_q2d(stream_->time_base);
    if (file_->duration > 0) return static_cast<double>(file_->duration) / AV_TIME_BASE;
    return std::nullopt;
  }

 private:
  Result<const AVInputFormat*> Probe() {
    constexpr int kBufferBytes = 32 << 10;
    const auto read_some = [](void* fd, uint8_t* bytes, int count) {
      const ssize_t got = TEMP_FAILURE_RETRY(read(*static_cast<int*>(fd), bytes, count));
      return got > 0 ? static_cast<int>(got) : got == 0 ? AVERROR_EOF : AVERROR(errno);
    };
    const auto seek = [](void* fd, int64_t offset, int whence) -> int64_t {
      return whence == AVSEEK_SIZE ? -1 : lseek(*static_cast<int*>(fd), offset, whence);
    };
    lseek(fd_, 0, SEEK_SET);
    io_.reset(avio_alloc_context(static_cast<uint8_t*>(av_malloc(kBufferBytes)), kBufferBytes, 0,
                                 &fd_, read_some, nullptr, seek));
    const AVInputFormat* container = nullptr;
    if (av_probe_input_buffer2(io_.get(), &container, "", nullptr, 0, 0) < kLeastProbeScore)
      return Fail(ErrorCode::kBadFile, "its format is unknown");
    if (av_match_list(container->name, kContainers, ',') == 0)
      return Fail(ErrorCode::kBadFile, "its format is {}", container->name);
    return container;
  }

  Status ReadHeader(const AVInputFormat* container) {
    AVFormatContext* file = avformat_alloc_context();
    file->pb = io_.get();
    file->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
      return AVERROR(EPERM);
    };
    file->protocol_whitelist = av_strdup("none");
    file->format_whitelist = av_strdup(kContainers);
    file->codec_whitelist = av_strdup(kDecoders);
    HEARTH_TRY(Check(avformat_open_input(&file, "", container, nullptr)));
    file_.reset(file);
    return {};
  }

  bool Is(std::string_view container) const { return file_->iformat->name == container; }

  // What follows all of the stated samples is a tag or padding. Other containers state their length
  // less exactly.
  bool IsComplete() const {
    constexpr double kRounding = 1e-6;
    return (Is("flac") || Is("wav")) &&
           decoded_seconds_ + kRounding >= seconds().value_or(HUGE_VAL);
  }

  void Note(const Status& outcome) {
    if (damage_) damage_ = outcome;
  }

  void DecodePacket() {
    LoggedError().clear();
    const Owned<AVPacket> packet(av_packet_alloc());
    const int outcome = av_read_frame(file_.get(), packet.get());
    ended_ = outcome < 0;
    if (!ended_ && packet->stream_index != stream_->index) return;
    int decoded = avcodec_send_packet(codec_.get(), ended_ ? nullptr : packet.get());
    for (const Owned<AVFrame> frame(av_frame_alloc()); decoded >= 0;) {
      decoded = avcodec_receive_frame(codec_.get(), frame.get());
      if (decoded >= 0) Note(Take(*frame));
    }
    if (Is("mp3")) {
      // Its decoder also complains of tags and padding, which are no damage.
      Note(ended_ ? mp3_.End() : mp3_.Add(*packet));
    } else if (!IsComplete()) {
      if (decoded != AVERROR(EAGAIN) && decoded != AVERROR_EOF) Note(Check(decoded));
      if (!LoggedError().empty()) Note(Check(AVERROR_INVALIDDATA));
    }
    if (!ended_) return;
    if (outcome != AVERROR_EOF) Note(Check(outcome));
    Note(Resample(nullptr, 0));
    if (Is("ogg")) Note(CheckLastOggPage(fd_));
    if (Is("flac") || Is("mp3")) Note(CheckLength(decoded_seconds_, seconds()));
  }

  // A request has one rate and one count of channels, but files that were joined need not.
  Status Take(const AVFrame& frame) {
    const SampleLayout layout{static_cast<AVSampleFormat>(frame.format), frame.sample_rate,
                              frame.ch_layout.nb_channels};
    if (layout.rate < kLeastRate || layout.rate > kMostRate)
      return Fail(ErrorCode::kBadFile, "its rate, {} Hz, is not from {} to {}", layout.rate,
                  kLeastRate, kMostRate);
    if (kept_.rate == 0) kept_ = {AV_SAMPLE_FMT_FLT, layout.rate, layout.channels};
    if (layout != current_) {
      HEARTH_TRY(Resample(nullptr, 0));
      HEARTH_ASSIGN(resampler_, MakeResampler(layout, {kept_.type, kept_.rate, layout.channels}));
      current_ = layout;
    }
    decoded_seconds_ += static_cast<double>(frame.nb_samples) / layout.rate;
    return Resample(const_cast<const uint8_t**>(frame.extended_data), frame.nb_samples);
  }

  // With no planes, it empties the filter.
  Status Resample(const uint8_t** planes, int count) {
    if (!resampler_) return {};
    const int room = swr_get_out_samples(resampler_.get(), count);
    HEARTH_TRY(Check(room));
    const size_t channels = current_.channels;
    std::vector<float> frames(room * channels);
    auto* to = reinterpret_cast<uint8_t*>(frames.data());
    const int made = swr_convert(resampler_.get(), &to, room, planes, count);
    HEARTH_TRY(Check(made));
    frames.resize(made * channels);
    if (current_.channels == kept_.channels) {
      samples_.insert(samples_.end(), frames.begin(), frames.end());
      return {};
    }
    // As the daemon mixes them. FFmpeg's mix would let channels in antiphase cancel.
    std::vector<float> mono;
    Downmix(frames, channels, mono);
    for (const float sample : mono) samples_.insert(samples_.end(), kept_.channels, sample);
    return {};
  }

  int fd_;
  Owned<AVIOContext> io_;
  std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> file_{
      nullptr, [](AVFormatContext* file) { avformat_close_input(&file); }};
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext> codec_;
  Owned<SwrContext> resampler_;
  SampleLayout kept_, current_;
  std::vector<float> samples_;
  double decoded_seconds_ = 0;
  Mp3Check mp3_;
  Status damage_;
  bool ended_ = false;
};

}  // namespace

Result<std::unique_ptr<AudioDecoder>> OpenDecoder(int fd) {
  LoggedError().clear();
  auto decoder = std::make_unique<Decoder>(fd);
  HEARTH_TRY(decoder->Open());
  return decoder;
}

}  // namespace hearth::libav
