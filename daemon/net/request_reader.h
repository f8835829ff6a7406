// Parses one connection's bytes and descriptors into requests, and charges them to the ledger. A
// large request is not read until its user's share has room for it. Belongs to the event loop's
// thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "daemon/base/call.h"
#include "daemon/base/ledger.h"
#include "ipc/framing.h"

namespace hearth {

class RequestReader {
 public:
  struct Arrival {
    ipc::Request request;
    UniqueFd file;  // The descriptor that came with the request, if it takes one.
    Clock::time_point received;
    std::shared_ptr<Ledger::Charge> charge;
  };
  // No request is ready: the reader needs more bytes from the socket, or room in the ledger.
  struct NeedsBytes {};
  struct NeedsRoom {};
  // A request was dropped. `event` ends that request, and is absent if no answer is needed.
  struct Dropped {
    std::optional<ipc::Event> event;
  };
  // The connection cannot continue, and must be closed with this error.
  struct Broken {
    ipc::Error::Code code;
    std::string reason;
  };
  using Outcome = std::variant<NeedsBytes, NeedsRoom, Arrival, Dropped, Broken>;

  // `takes_input` returns whether the request with that id is open, and takes audio or text.
  RequestReader(Ledger& ledger, const Peer& peer, std::function<bool(uint64_t id)> takes_input)
      : ledger_(ledger), peer_(peer), takes_input_(std::move(takes_input)) {}

  // Reads some bytes from the socket. Returns false if the client has disconnected.
  bool Receive(int socket);
  // `input_is_due` means that an open request is waiting for audio or text that is behind the next
  // frame, so that frame must not wait long for room.
  Outcome Next(bool input_is_due);

  // Whether the ledger has granted a large charge since the last call.
  bool TakeGrown() { return std::exchange(grown_, false); }

 private:
  // What a trial parse found: a request's size once parsed, and the fields that affect its wait.
  struct Survey {
    uint64_t id = 0;
    uint64_t bytes = 0;
    bool is_whole = true;  // False if it was too large to parse. Then at most the id is known.
    bool urgent = false;
    bool takes_file = false;
    std::optional<std::chrono::milliseconds> deadline;
  };

  std::optional<Outcome> AdmitFrame(const ipc::FrameReader::Frame& frame);
  Outcome TakeFrame(std::string_view frame);
  static std::optional<Survey> SurveyOf(std::string_view frame, uint64_t arena_bytes);
  Result<bool> Ask(uint64_t bytes, bool urgent);
  UniqueFd TakeFile();
  Outcome Drop(uint64_t id, std::optional<ipc::Event> event);
  void EndFrame();

  Ledger& ledger_;
  const Peer& peer_;
  const std::function<bool(uint64_t id)> takes_input_;
  ipc::FrameReader frames_{ipc::kMaxRequestBytes};
  std::vector<UniqueFd> files_;  // Received, and not yet claimed by a request.
  std::optional<Broken> broken_after_skip_;
  bool grown_ = false;
  bool input_is_due_ = false;

  // The state of the frame that is being read.
  std::shared_ptr<Ledger::Charge> charge_;
  bool admitted_ = false;
  std::optional<Survey> survey_;
  Clock::time_point received_;
};

// Returns normal priority for the kinds of request that have no priority field.
int PriorityOf(ipc::Request& request);

}  // namespace hearth
