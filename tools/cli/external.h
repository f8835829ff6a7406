// Subcommands with heavy dependencies are programs of their own: `hearth bench` is hearth-bench.
#pragma once

#include <optional>
#include <span>

namespace hearth::cli {

struct ExternalCommand {
  const char* name;
  const char* summary;
};

inline constexpr ExternalCommand kExternalCommands[] = {
    {"bench", "Measure a package's speed, without a daemon"},
    {"gateway", "Serve the HTTP APIs of OpenAI, Ollama and Anthropic"},
    {"pull", "Download a model from Hugging Face, convert it and add it"},
    {"smoke", "Check this device, the daemon and each model"},
    {"run", "Run a package on .npy files, without a daemon"},
    {"transcribe", "Turn speech in an audio file or on standard input into text"},
    {"wyoming", "Serve transcription and speech to Home Assistant"},
};

// If the arguments name such a subcommand, this process becomes its program, and returns an exit
// status only if that fails.
std::optional<int> RunIfExternal(std::span<char*> arguments);

}  // namespace hearth::cli
