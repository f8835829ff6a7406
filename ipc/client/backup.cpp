// The C functions that back up and restore.
#include <fcntl.h>

#include <utility>

#include "ipc/client/handles.h"

namespace hearth::ipc {
namespace {

Outcome<void> Transfer(hearth_client& client, Request request, int file,
                       hearth_on_replaced on_replaced, void* context,
                       const hearth_backup_contents** contents) {
  if (fcntl(file, F_GETFD) < 0)
    return Fail(HEARTH_ERROR_INVALID_ARGUMENT, "the descriptor is not open");
  const auto on_event = [&](const Event& event) {
    if (!event.has_replaced() || on_replaced == nullptr) return;
    const Replaced& replaced = event.replaced();
    const hearth_replaced view{
        .model = replaced.model().c_str(),
        .conversation = replaced.has_conversation() ? replaced.conversation().c_str() : nullptr,
        .uid = replaced.uid()};
    on_replaced(&view, context);
  };
  return client.session->Call(std::move(request), file, on_event)
      .and_then([&](const Event& last) -> Outcome<void> {
        if (!last.has_backup_contents())
          return Fail(HEARTH_ERROR_UNAVAILABLE, "the request was cancelled");
        const BackupContents& given = last.backup_contents();
        client.backup_contents = {given.models(), given.conversations(), given.file_bytes()};
        if (contents != nullptr) *contents = &client.backup_contents;
        return {};
      });
}

}  // namespace
}  // namespace hearth::ipc

namespace ipc = hearth::ipc;

hearth_code hearth_back_up(hearth_client* client, int file,
                           const hearth_backup_contents** contents) {
  return ipc::Enter({client}, [&] {
    ipc::Request request;
    request.mutable_back_up();
    return ipc::Transfer(*client, std::move(request), file, nullptr, nullptr, contents);
  });
}

hearth_code hearth_restore(hearth_client* client, int file, hearth_on_replaced on_replaced,
                           void* context, const hearth_backup_contents** contents) {
  return ipc::Enter({client}, [&] {
    ipc::Request request;
    request.mutable_restore();
    return ipc::Transfer(*client, std::move(request), file, on_replaced, context, contents);
  });
}
