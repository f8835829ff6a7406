// Makes requests of one connection's bytes and descriptors, and charges them to the ledger. A large
// request is not read until its user's share has room for it. Belongs to the loop's thread.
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
    UniqueFd file;  // The descriptor that came with it, if it takes one.
    Clock::time_point received;
    std::shared_ptr<Ledger::Charge> charge;
  };
  // There is no request yet.
  struct NeedsBytes {};
  struct NeedsRoom {};
  // A request was dropped. `event` ends it, and is absent if it needs no answer.
  struct Dropped {
    std::optional<ipc::Event> event;
  };
  // The rest of the stream means nothing.
  struct Broken {
    ipc::Error::Code code;
    std::string reason;
  };
  using Outcome = std::variant<NeedsBytes, NeedsRoom, Arrival, Dropped, Broken>;

  // `takes_audio` says whether the request of that id is an open transcription.
  RequestReader(Ledger& ledger, const Peer& peer, std::function<bool(uint64_t id)> takes_audio)
      : ledger_(ledger), peer_(peer), takes_audio_(std::move(takes_audio)) {}

  // Reads some of what the socket has. False if the client has gone.
  bool Receive(int socket);
  // `audio_is_due` says that an open transcription needs frames that come after the next one.
  Outcome Next(bool audio_is_due);

  // Whether the ledger has given room for something large since the last call.
  bool TakeGrown() { return std::exchange(grown_, false); }

 private:
  // What a request will take once it is parsed, and what decides its wait.
  struct Survey {
    uint64_t id = 0;
    uint64_t bytes = 0;
    bool is_whole = true;  // Else it is too large, and only the id may be known.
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
  const std::function<bool(uint64_t id)> takes_audio_;
  ipc::FrameReader frames_{ipc::kMaxRequestBytes};
  std::vector<UniqueFd> files_;  // Received, and not yet claimed by a request.
  std::optional<Broken> broken_after_skip_;
  bool grown_ = false;
  bool audio_is_due_ = false;

  // Of the next frame.
  std::shared_ptr<Ledger::Charge> charge_;
  bool admitted_ = false;
  std::optional<Survey> survey_;
  Clock::time_point received_;
};

// The default for a request that has none.
int PriorityOf(const ipc::Request& request);

}  // namespace hearth
