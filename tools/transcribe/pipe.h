// Audio that comes through a pipe, made fit for a decoder.
#pragma once

#include <string>

#include "engine/base/file.h"

namespace hearth {

struct PipeOptions {
  bool live = false;  // Refuses a format that cannot be decoded before the pipe ends.
  int stop = -1;      // Once this descriptor is readable, WAV ends with what the pipe then holds.
};

// WAV comes out of another pipe as it arrives. The other formats need seeking, so this blocks while
// it copies them to a temporary file.
Result<UniqueFd> MakeDecodable(UniqueFd source, const std::string& name, PipeOptions options);

// Also when a signal cuts a write short.
bool WriteAll(int fd, Bytes bytes);

}  // namespace hearth
