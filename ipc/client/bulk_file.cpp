#include "ipc/client/bulk_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>
#include <vector>

namespace hearth::ipc {

Outcome<uint64_t> BulkFile::Append(std::string_view bytes) {
  if (!file_) file_.reset(fdopen(memfd_create("hearth-inputs", MFD_CLOEXEC), "w"));
  const off_t offset = file_ ? ftello(file_.get()) : -1;
  if (offset >= 0 && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() &&
      std::fflush(file_.get()) == 0)
    return offset;
  return Fail(HEARTH_ERROR_RESOURCE_EXHAUSTED,
              "cannot copy the inputs: " + std::generic_category().message(errno));
}

Outcome<void> BulkFile::TakePictures(Request& request) {
  if (!request.generate().has_chat() && !request.tokenize().has_chat()) return {};
  Chat& chat = request.has_generate() ? *request.mutable_generate()->mutable_chat()
                                      : *request.mutable_tokenize()->mutable_chat();
  std::vector<Picture*> pictures;
  size_t bytes = 0;
  for (ChatMessage& message : *chat.mutable_messages()) {
    for (Picture& picture : *message.mutable_pictures())
      bytes += pictures.emplace_back(&picture)->rgb().size();
  }
  if (bytes <= kMostInlineBytes) return {};
  for (Picture* picture : pictures) {
    const Outcome<uint64_t> offset = Append(picture->rgb());
    if (!offset) return tl::unexpected(offset.error());
    picture->set_offset(*offset);
  }
  return {};
}

}  // namespace hearth::ipc
