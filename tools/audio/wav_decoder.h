// Uncompressed WAV, which is what a recorder writes to a pipe. FFmpeg's reader holds back the first
// seconds while it looks for other codecs in them, and a spoken command should not wait for that,
// or for the codecs to load.
#pragma once

#include "tools/audio/byte_source.h"
#include "tools/audio/codecs.h"

namespace hearth {

// Returns null for any other format. `head` then has the bytes that were read. `file_bytes` is
// absent for a pipe.
Result<std::unique_ptr<AudioDecoder>> OpenWav(ByteSource source, std::optional<uint64_t> file_bytes,
                                              std::string& head);

}  // namespace hearth
