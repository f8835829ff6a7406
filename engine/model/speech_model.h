// A speech package's graphs, checked against each other.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/fused/plan/cross_kv_writer.h"
#include "engine/generic/generic_program.h"

namespace hearth {

// Prefixes the names of the graphs that the converter made for transcribing. A name taken from a
// file cannot contain the slash.
inline constexpr std::string_view kSpeechGraphPrefix = "speech/";

inline constexpr std::string_view kSpeechDecoderGraph = "speech/decoder";
inline constexpr std::string_view kShortEncoderGraph = "speech/short_encoder";

// The short encoder has only some of an audio window's positions. The audio lies in the first ones,
// which it has all of. The others hold silence.
inline constexpr int kShortLeadingPositions = 256;
inline constexpr int kShortPositions = 384;
inline constexpr int kShortFrames = 2 * kShortPositions;

struct SpeechModel {
  // `graphs` has an entry for each of the package's graphs: its program if it is generic, and
  // otherwise null. The arguments must outlive the result.
  static Result<SpeechModel> Build(const PackageDescription& description,
                                   std::span<const GenericProgram* const> graphs,
                                   const Package* package);

  const SpeechInfo& info;
  const GenerationInfo& generation;
  const GenericProgram* encoder = nullptr;
  const GenericProgram* short_encoder = nullptr;  // May be null.
  std::optional<CrossPrograms> fused;
  // `first` and `step` are set only if the decoder is not fused.
  const GenericProgram* first = nullptr;
  const GenericProgram* step = nullptr;
};

// How many positions a step graph's KV cache has room for, if that is fixed.
std::optional<int> SlotsOf(std::span<const Port> inputs, std::span<const ValueInfo> values);

// The part of the name that a KV cache input shares with the output that continues it, such as
// "3.decoder.key".
std::string_view StateName(std::string_view port);

// Whether the port holds cross-attention KV, which no token changes.
bool IsCrossState(std::string_view port);

}  // namespace hearth
