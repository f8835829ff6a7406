// A speech package's graphs, checked against each other.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/fused/cpu/fused_program.h"
#include "engine/generic/generic_program.h"

namespace hearth {

// Starts the names of the graphs that were made for transcribing. No file's name can.
inline constexpr std::string_view kSpeechGraphPrefix = "speech/";

struct SpeechModel {
  // `graphs` has each of the package's graphs that is on tensors, and else null. The arguments must
  // outlast the result.
  static Result<SpeechModel> Build(const PackageDescription& description,
                                   std::span<const GenericProgram* const> graphs,
                                   const Package* package);

  struct Fused {
    FusedProgram
        cross_kv;  // From the encoder's states to the key and value of each cross-attention.
    FusedProgram decoder;
  };

  const SpeechInfo& info;
  const GenerationInfo& generation;
  const GenericProgram* encoder = nullptr;
  std::optional<Fused> fused;
  const GenericProgram* first = nullptr;  // These two, unless it is fused.
  const GenericProgram* step = nullptr;
};

// How many positions a step graph's past has room for, if that is fixed.
std::optional<int> SlotsOf(std::span<const Port> inputs, std::span<const ValueInfo> values);

// What a past and the output that continues it share of their names: "3.decoder.key".
std::string_view StateName(std::string_view port);

// Whether it holds keys or values of the encoder's states, which no token changes.
bool IsCrossState(std::string_view port);

}  // namespace hearth
