#include "engine/tasks/transcribe/segments.h"

#include <algorithm>

#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

constexpr int kSecond = kSampleRate;

// People repeat themselves, but hardly so often and for so long.
constexpr size_t kLoopRepeats = 5;
constexpr size_t kLoopTokens = 30;

// A segment that ends this near an audio window's edge may have lost half a word.
constexpr int kEdge = kSecond;

// Minimum advances, which bound the number of audio windows that a recording can cost: when the
// model has more to say, and when it claims to have finished.
constexpr int kLeastAdvance = kSecond;
constexpr int kLeastAdvanceOnDoubt = 2 * kSecond;

// The last may be open: it then has an end of kNone.
std::vector<WindowSegment> Parse(std::span<const TokenId> tokens, const SpeechTokens& ids) {
  std::vector<WindowSegment> segments;
  for (const TokenId token : tokens) {
    const bool open = !segments.empty() && segments.back().end == kNone;
    const int time = (token - ids.no_timestamps - 1) * kPositionSamples;
    if (token < ids.end) {
      if (!open) segments.push_back({segments.empty() ? 0 : segments.back().end, kNone});
      segments.back().text.push_back(token);
    } else if (open) {
      segments.back().end = time;
    } else {
      segments.push_back({time, kNone});
    }
  }
  return segments;
}

// Whether speech runs into the audio window's edge, with no earlier segment to say where the next
// audio window could start.
bool IsLoneAtEdge(std::span<const WindowSegment> segments, const WindowBounds& window) {
  if (window.closes || segments.empty() || segments.back().text.empty()) return false;
  const int end = segments.back().end;
  return (end == kNone || end > window.samples - kEdge) &&
         (segments.size() == 1 || segments.end()[-2].end < kLeastAdvance);
}

// The model heard nothing after the segments. It sometimes stops early, or at the audio window's
// edge.
int AdvanceAfterAll(std::vector<WindowSegment>& segments, const WindowBounds& window,
                    const Loudness& loudness) {
  if (!window.closes && segments.size() > 1 && segments.back().end > window.samples - kEdge &&
      segments.end()[-2].end >= kLeastAdvance) {
    segments.pop_back();
    return segments.back().end;
  }
  const int end = segments.back().end;
  const bool has_room = !window.closes || window.samples - end >= kLeastAdvanceOnDoubt;
  if (has_room && end >= kLeastAdvanceOnDoubt && loudness.SoundsAfter(end)) return end;
  return window.closes ? window.samples : std::max(end, window.samples - kEdge);
}

}  // namespace

std::optional<size_t> FindLoop(std::span<const TokenId> tokens, const SpeechTokens& ids) {
  const auto same = [&](TokenId a, TokenId b) { return a == b || std::min(a, b) > ids.end; };
  for (size_t period = 1; period * kLoopRepeats <= tokens.size(); ++period) {
    const auto earlier = tokens.rbegin() + static_cast<ptrdiff_t>(period);
    const size_t repeated =
        std::mismatch(earlier, tokens.rend(), tokens.rbegin(), same).first - earlier;
    if (repeated + period >= std::max(period * kLoopRepeats, kLoopTokens))
      return tokens.size() - repeated;
  }
  return std::nullopt;
}

std::optional<WindowResult> Interpret(std::span<const TokenId> tokens, bool ended,
                                      const SpeechTokens& ids, const WindowBounds& window,
                                      const Loudness& loudness) {
  WindowResult result{Parse(tokens, ids), window.samples};
  std::vector<WindowSegment>& segments = result.segments;
  // What lies past the audio is made up.
  const auto made_up = [&](const WindowSegment& segment) {
    return &segment != &segments.front() && segment.start >= window.samples;
  };
  const auto past_end = std::ranges::find_if(segments, made_up);
  ended = ended || past_end != segments.end();
  segments.erase(past_end, segments.end());
  if (ended && IsLoneAtEdge(segments, window)) return WindowResult{.shortened = loudness.LateGap()};
  const bool open = !segments.empty() && segments.back().end == kNone;
  const size_t closed = segments.size() - (open ? 1 : 0);
  const int end = closed == 0 ? 0 : segments[closed - 1].end;

  if (ended && !open && closed > 0) {
    result.advance = AdvanceAfterAll(segments, window, loudness);
  } else if (end >= kLeastAdvance) {
    const bool is_last = ended && window.closes && open && !segments.back().text.empty();
    if (!is_last) segments.resize(closed);
    if (!is_last && (!window.closes || window.samples - end >= kEdge / 2)) result.advance = end;
  } else if (!ended) {
    return std::nullopt;
  }
  std::erase_if(segments, [](const WindowSegment& segment) { return segment.text.empty(); });
  for (WindowSegment& segment : segments) {
    segment.end = segment.end == kNone ? window.samples : std::min(segment.end, window.samples);
    segment.start = std::min(segment.start, segment.end);
  }
  result.advance = std::min(result.advance, window.samples);
  return result;
}

}  // namespace hearth
