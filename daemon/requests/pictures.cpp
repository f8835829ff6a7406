#include "daemon/requests/pictures.h"

#include <fcntl.h>

#include <climits>
#include <cstring>

#include "engine/text/text_model.h"
#include "engine/text/unicode.h"
#include "ipc/framing.h"

namespace hearth {
namespace {

constexpr int kMaxPictures = 64;

// A stored turn is one record of a backup, which holds up to 64 MiB.
constexpr uint64_t kMaxTurnPixelBytes = 48 << 20;

template <class Message>
Shape ShapeOf(const Message& picture) {
  return {picture.height(), picture.width(), 3};
}

template <class Message>
uint64_t BytesOf(const Message& picture) {
  return uint64_t{3} * picture.width() * picture.height();
}

template <class Message>
Status CheckSize(const Message& picture) {
  const auto [shorter, longer] = std::minmax({picture.width(), picture.height()});
  HEARTH_REQUIRE(shorter > 0 && longer <= kMaxPictureEdge &&
                     uint64_t{shorter} * longer <= ipc::kMaxPicturePixels,
                 "it is {} by {} pixels; the limits are 1 to {} for an edge, and {} in all",
                 picture.width(), picture.height(), kMaxPictureEdge, ipc::kMaxPicturePixels);
  HEARTH_REQUIRE(!picture.has_rgb() || picture.rgb().size() == BytesOf(picture),
                 "{} by {} pixels are {} bytes, not {}", picture.width(), picture.height(),
                 BytesOf(picture), picture.rgb().size());
  return {};
}

}  // namespace

Result<uint64_t> CheckPictureSizes(const ipc::Chat& chat) {
  uint64_t bytes = 0;
  int count = 0;
  for (const ipc::ChatMessage& message : chat.messages()) {
    for (const ipc::Picture& picture : message.pictures()) {
      HEARTH_REQUIRE(++count <= kMaxPictures, "a request may have at most {} pictures",
                     kMaxPictures);
      if (const Status sound = CheckSize(picture); !sound)
        return InContext(fmt::format("picture {}", count), sound.error());
      HEARTH_REQUIRE(picture.has_rgb() || picture.has_offset(), "picture {} has no pixels", count);
      HEARTH_REQUIRE(!picture.has_max_tiles() || picture.max_tiles() > 0,
                     "picture {}: max_tiles must be at least 1", count);
      bytes += BytesOf(picture);
    }
  }
  return bytes;
}

Result<Tensor> PictureSet::PixelsOf(const ipc::Picture& picture) const {
  // Only a file in memory has seals. Reading any other could hang this thread.
  HEARTH_REQUIRE(picture.has_rgb() || fcntl(file_, F_GET_SEALS) >= 0,
                 "it has an offset, but no descriptor of a memfd came with the request");
  HEARTH_ASSIGN(Tensor pixels, TensorMemory().Allocate(ElementType::kUint8, ShapeOf(picture)));
  if (picture.has_rgb()) {
    std::memcpy(pixels.data(), picture.rgb().data(), pixels.bytes());
  } else {
    HEARTH_TRY(
        ReadAt(file_, picture.offset(), {pixels.data(), pixels.bytes()}, "the request's file"));
  }
  return pixels;
}

Status PictureSet::Keep(Tensor pixels, stored::Picture& listed) {
  const PictureInfo* info = model_.model->pictures();
  if (info == nullptr)
    return Fail(ErrorCode::kUnsupported, "model '{}' takes no pictures", model_.name);
  HEARTH_ASSIGN(Picture picture,
                Picture::Create(*info, std::move(pixels),
                                static_cast<int>(std::min<uint32_t>(listed.max_tiles(), INT_MAX))));
  listed.set_width(SizeOf(picture.pixels).width);
  listed.set_height(SizeOf(picture.pixels).height);
  listed.set_key(picture.hash.data(), picture.hash.size());
  pictures_.try_emplace(listed.key(), std::move(picture));
  return {};
}

Status PictureSet::Add(const ipc::ChatMessage& from, stored::Message& to) {
  const std::string& content = from.content();
  uint32_t earliest = 0;
  for (const ipc::Picture& picture : from.pictures()) {
    const uint32_t position = picture.position();
    HEARTH_REQUIRE(position >= earliest && position <= content.size() &&
                       IsValidUtf8(std::string_view(content).substr(earliest, position - earliest)),
                   "the positions of a message's pictures must be in order, and between the "
                   "characters of its content");
    earliest = position;
    stored::Picture& listed = *to.add_pictures();
    listed.set_position(position);
    if (picture.has_max_tiles()) listed.set_max_tiles(picture.max_tiles());
    const Status kept =
        PixelsOf(picture).and_then([&](const Tensor& pixels) { return Keep(pixels, listed); });
    if (!kept) return InContext("a picture", kept.error());
  }
  return {};
}

Status PictureSet::TakeFrom(stored::Turn& turn) {
  for (stored::Message& message : *turn.mutable_messages()) {
    for (stored::Picture& picture : *message.mutable_pictures()) {
      if (!picture.has_rgb() || !CheckSize(picture) ||
          picture.position() > message.content().size())
        return Fail(ErrorCode::kBadFile, "a picture of the stored conversation is damaged");
      const std::shared_ptr<const std::string> rgb(picture.release_rgb());
      const Status kept = Keep({ElementType::kUint8, ShapeOf(picture), rgb->data(), rgb}, picture);
      if (!kept) return InContext("a picture of the conversation", kept.error());
    }
  }
  return {};
}

Status PictureSet::CopyInto(stored::Turn& turn) const {
  uint64_t bytes = 0;
  for (stored::Message& message : *turn.mutable_messages()) {
    for (stored::Picture& picture : *message.mutable_pictures()) {
      const Tensor& pixels = pictures_.at(picture.key()).pixels;
      HEARTH_REQUIRE(
          (bytes += pixels.bytes()) <= kMaxTurnPixelBytes,
          "one turn of a conversation may keep {} MiB of pixels; send fewer pictures, or "
          "ask for fewer tiles",
          kMaxTurnPixelBytes >> 20);
      picture.set_rgb(pixels.data(), pixels.bytes());
      picture.clear_key();
    }
  }
  return {};
}

Result<std::string> PictureSet::MarkedContent(const stored::Message& message,
                                              std::vector<Picture>& pictures) const {
  const std::string& content = message.content();
  // The mark is no UTF-8, so checked text cannot pass for a picture.
  if (model_.model->pictures() != nullptr) HEARTH_TRY(CheckUtf8(content, "a message's content"));
  std::string marked;
  size_t done = 0;
  for (const stored::Picture& picture : message.pictures()) {
    const size_t position = std::max<size_t>(done, picture.position());
    marked.append(content, done, position - done).push_back(kPictureMark);
    done = position;
    pictures.push_back(pictures_.at(picture.key()));
  }
  return marked.append(content, done);
}

}  // namespace hearth
