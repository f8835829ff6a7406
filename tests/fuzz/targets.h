// Each target takes any bytes, and aborts if Hearth does anything but work or refuse.
#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <random>
#include <string_view>

#include "engine/base/file.h"

namespace hearth::fuzz {

void Package(std::string_view data);
void Onnx(std::string_view data);
void Checkpoint(std::string_view data);
void AdapterFolder(std::string_view data);
void Npy(std::string_view data);
void Safetensors(std::string_view data);
void TokenizerFile(std::string_view data);
void ChatTemplateFile(std::string_view data);
void Schema(std::string_view data);
void Pattern(std::string_view data);
void Answer(std::string_view data);
void Multipart(std::string_view data);
void Sentences(std::string_view data);
void StoredVoice(std::string_view data);
void PiperVoice(std::string_view data);
void PictureProcessor(std::string_view data);
void Wav(std::string_view data);
void PictureFile(std::string_view data);
void Wyoming(std::string_view data);
void Protocol(std::string_view data);
void Backup(std::string_view data);

// Of any protobuf message.
std::string MutateMessage(const std::string& message, std::minstd_rand& random);

// The working folder is the target's own, and has the package models/tiny.hearth.
inline constexpr std::string_view kModels = "models";

// In the folder "input".
Path WriteInput(std::string_view name, std::string_view data);

inline void Require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "{}\n", what);
  std::abort();
}

}  // namespace hearth::fuzz
