#include <array>
#include <cstdarg>
#include <cstdio>

#include "tools/audio/codecs/libav.h"

namespace hearth {
namespace libav {
namespace {

// A file's header must not be able to ask for more. The index of a day of M4A takes less.
constexpr size_t kMostAllocatedBytes = 256 << 20;

void Log(void* /*source*/, int level, const char* format, va_list arguments) {
  if (level > AV_LOG_ERROR || !LoggedError().empty()) return;
  std::array<char, 200> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  const std::string_view text = line.data();
  LoggedError() = text.substr(0, text.find('\n'));
}

}  // namespace

Status Check(int outcome) {
  if (outcome >= 0) return {};
  std::array<char, AV_ERROR_MAX_STRING_SIZE> words{};
  av_strerror(outcome, words.data(), words.size());
  return Fail(ErrorCode::kBadFile, "{}",
              LoggedError().empty() ? words.data() : LoggedError().c_str());
}

std::string& LoggedError() {
  thread_local std::string error;
  return error;
}

Result<Owned<SwrContext>> MakeResampler(const SampleLayout& from, const SampleLayout& to) {
  AVChannelLayout from_channels, to_channels;
  av_channel_layout_default(&from_channels, from.channels);
  av_channel_layout_default(&to_channels, to.channels);
  SwrContext* made = nullptr;
  HEARTH_TRY(Check(swr_alloc_set_opts2(&made, &to_channels, to.type, to.rate, &from_channels,
                                       from.type, from.rate, 0, nullptr)));
  Owned<SwrContext> resampler(made);
  HEARTH_TRY(Check(swr_init(made)));
  return resampler;
}

}  // namespace libav

const Codecs* HearthCodecs() {
  static const Codecs kCodecs = [] {
    av_log_set_callback(libav::Log);
    av_max_alloc(libav::kMostAllocatedBytes);
    return Codecs{libav::OpenDecoder, libav::OpenEncoder};
  }();
  return &kCodecs;
}

}  // namespace hearth
