// Makes audio that arrives through a pipe readable by a decoder.
#pragma once

#include <string>

#include "engine/base/file.h"

namespace hearth {

struct PipeOptions {
  bool live = false;  // Refuses a format that cannot be decoded before the pipe ends.
  int stop = -1;  // Once this descriptor is readable, a WAV stream ends after the buffered bytes.
};

// For WAV, returns a second pipe that relays the audio as it arrives. The other formats need
// seeking, so this blocks while it copies them to a temporary file, and returns that file.
Result<UniqueFd> MakeDecodable(UniqueFd source, const std::string& name, PipeOptions options);

// Writes all of `bytes`, even if a signal interrupts a write.
bool WriteAll(int fd, Bytes bytes);

}  // namespace hearth
