// What the commands and the servers parse before the daemon sees it.
#include <fcntl.h>

#include "tests/fuzz/targets.h"
#include "tools/audio/wav_decoder.h"
#include "tools/gateway/http/multipart.h"
#include "tools/pictures/picture.h"
#include "tools/wyoming/event.h"

namespace hearth::fuzz {

void Multipart(std::string_view data) {
  const size_t end = std::min(data.find('\n'), data.size());
  static_cast<void>(gateway::ParseForm(data.substr(0, end), data.substr(end)));
}

void Wav(std::string_view data) {
  const UniqueFd file(open(WriteInput("a.wav", data).c_str(), O_RDONLY | O_CLOEXEC));
  std::string head;
  const auto decoder = OpenWav(ByteSource(file.get()), data.size(), head).value();
  Require(data.starts_with(head), "the head is not the file's start");
  if (decoder == nullptr) return;
  Require(decoder->seconds() >= 0, "it has no length");
  for (auto samples = decoder->Read(); samples && !samples->empty(); samples = decoder->Read())
    Require(samples->size() % decoder->format().channels == 0, "a frame is split");
}

void PictureFile(std::string_view data) {
  const auto picture = DecodePicture(data, "it");
  Require(!picture || picture->rgb.size() == size_t{3} * picture->width * picture->height,
          "the pixels do not fit the size");
}

void Wyoming(std::string_view data) {
  const auto rewrite = [](std::string_view bytes, size_t piece) {
    wyoming::EventReader reader;
    std::string written;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      reader.Append(bytes.substr(at, piece));
      for (;;) {
        const auto next = reader.Next();
        if (!next) return written;
        const std::optional<wyoming::Event>& event = *next;
        if (!event) break;
        written += wyoming::Serialize(*event);
      }
    }
    return written;
  };
  Require(rewrite(data, data.size()) == rewrite(data, 7), "the cuts matter");
}

}  // namespace hearth::fuzz
