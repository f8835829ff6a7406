// The pictures of a chat, from a request or from a stored conversation. Any thread except the event
// loop's may use this.
#pragma once

#include <map>
#include <string>

#include "daemon/conversations/turn.pb.h"
#include "daemon/registry/model_cache.h"
#include "engine/tasks/see/tiling.h"

namespace hearth {

// Refuses pictures whose count or sizes are past the limits. Returns the bytes of their pixels.
Result<uint64_t> CheckPictureSizes(const ipc::Chat& chat);

// Holds the pixels while turns are copied and rendered without them.
class PictureSet {
 public:
  // `file` is the descriptor that came with the request, or -1. The model must outlive the set.
  PictureSet(const ServedModel& model, int file) : model_(model), file_(file) {}

  // Adds the pictures of `from`, which have passed CheckPictureSizes, and lists them in `to`.
  Status Add(const ipc::ChatMessage& from, stored::Message& to);
  // Moves the pixels of a stored turn's pictures into the set.
  Status TakeFrom(stored::Turn& turn);
  // Copies the pixels into a turn that is to be stored.
  Status CopyInto(stored::Turn& turn) const;

  // The message's content with kPictureMark at each picture, which is appended to `pictures`.
  Result<std::string> MarkedContent(const stored::Message& message,
                                    std::vector<Picture>& pictures) const;

 private:
  Status Keep(Tensor pixels, stored::Picture& listed);
  Result<Tensor> PixelsOf(const ipc::Picture& picture) const;

  const ServedModel& model_;
  const int file_;
  std::map<std::string, Picture> pictures_;  // By stored::Picture::key.
};

}  // namespace hearth
