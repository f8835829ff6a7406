// Decoders and encoders of audio formats. They are FFmpeg's, whose libraries are large, slow to
// load and under the GPL in Debian's build. So they are in a module with a package of its own,
// which a program loads when it first needs a codec.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

struct AudioFormat {
  int rate = 16000;
  int channels = 1;
};

// A decoder does not own its input, and its error messages do not include the file's name.
class AudioDecoder {
 public:
  virtual ~AudioDecoder() = default;

  // Returns about a tenth of a second of interleaved samples, or none at the end. Damage that the
  // decoder can skip is reported only at the end.
  virtual Result<std::vector<float>> Read() = 0;

  virtual AudioFormat format() const = 0;
  virtual std::optional<double> seconds() const = 0;
};

class AudioEncoder {
 public:
  virtual ~AudioEncoder() = default;

  // Each returns the next bytes of the file, which may be none yet.
  virtual Result<std::string> Write(std::span<const int16_t> mono) = 0;
  virtual Result<std::string> Finish() = 0;
};

// What an encoder makes. The names are FFmpeg's.
struct Encoding {
  const char* container;
  const char* codec;
  int rate;
};

struct Codecs {
  // `fd` is a regular file.
  Result<std::unique_ptr<AudioDecoder>> (*open_decoder)(int fd);
  Result<std::unique_ptr<AudioEncoder>> (*open_encoder)(const Encoding& encoding, int input_rate);
};

// The module's only symbol of ours.
extern "C" const Codecs* HearthCodecs();

// Fails with kUnsupported if the module is not installed.
Result<const Codecs*> LoadCodecs();

}  // namespace hearth
