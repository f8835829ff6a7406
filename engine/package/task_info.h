// What a package can do, and with which of its graphs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "engine/package/node_info.h"

namespace hearth {

enum class Task : uint8_t { kGenerate, kEmbed, kRerank, kTranscribe, kSpeak };

// As clients see it.
inline std::string_view Name(Task task) {
  constexpr std::array kNames = {"generate", "embed", "rerank", "transcribe", "speak"};
  return kNames[static_cast<int>(task)];
}

// Each member but `task` is the index of a graph, or kNone.
struct TaskInfo {
  Task task;
  int main = 0;         // The task's only graph, or its decoder.
  int encoder = kNone;  // Runs before the decoder, on audio, a text or a picture's tiles.
  // Reads the encoder output. Before a fused decoder it computes the cross-attention KV. Before a
  // generic one it also takes the first tokens.
  int first = kNone;
};

}  // namespace hearth
