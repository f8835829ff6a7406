// What the module's decoder and encoder share.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswresample/swresample.h>
}

#include <memory>

#include "tools/audio/codecs.h"

namespace hearth::libav {

struct Free {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwrContext* resampler) const { swr_free(&resampler); }
  void operator()(AVIOContext* io) const {
    av_freep(static_cast<void*>(&io->buffer));
    avio_context_free(&io);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

// Fails with FFmpeg's words for `outcome`, if it is negative.
Status Check(int outcome);

// FFmpeg skips most damage, and only logs it. This has the first error that this thread has logged
// since the string was cleared.
std::string& LoggedError();

struct SampleLayout {
  AVSampleFormat type = AV_SAMPLE_FMT_NONE;
  int rate = 0;
  int channels = 0;

  bool operator==(const SampleLayout&) const = default;
};

Result<Owned<SwrContext>> MakeResampler(const SampleLayout& from, const SampleLayout& to);

Result<std::unique_ptr<AudioDecoder>> OpenDecoder(int fd);
Result<std::unique_ptr<AudioEncoder>> OpenEncoder(const Encoding& encoding, int input_rate);

}  // namespace hearth::libav
