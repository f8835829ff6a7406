#include "daemon/net/request_reader.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "daemon/base/task_request.h"
#include "ipc/socket.h"

namespace hearth {
namespace {

// A descriptor arrives with the start of its frame, so one can be waiting as the next comes.
constexpr size_t kMaxUnclaimedFiles = 2;

// The most that is read beyond an admitted frame. A frame that has to ask for room is larger, so no
// other frame's descriptor has come by then.
constexpr size_t kReadAheadBytes = Ledger::kSmallBytes / 2;

// The id and the tag after it.
constexpr size_t kFrameHeadBytes = 16;

// What may wait in its inbox, and two windows of 30 seconds as floats.
constexpr uint64_t kTranscriptionBytes = 5 << 20;
static_assert(kTranscriptionBytes <= Ledger::kNewcomerBytes);

// The voice's table of phonemes, and the ids of a few sentences.
constexpr uint64_t kSpeakingBytes = 256 << 10;

// A request that waits keeps back the input behind it, which may be all that could make room.
constexpr std::chrono::seconds kLongestWaitBeforeInput(1);

struct FrameHead {
  uint64_t id = 0;
  bool is_input = false;  // An Audio or a Text message.
};

// Protobuf's libraries write fields in the order of their numbers. Otherwise the id stays 0.
FrameHead HeadOf(std::string_view frame) {
  constexpr int kTypeBits = 3;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(frame.data()),
                                               static_cast<int>(frame.size()));
  uint64_t id = 0;
  if (input.ReadTag() != ipc::Request::kIdFieldNumber << kTypeBits || !input.ReadVarint64(&id))
    return {};
  const uint32_t field = input.ReadTag() >> kTypeBits;
  return {id, field == ipc::Request::kAudioFieldNumber || field == ipc::Request::kTextFieldNumber};
}

bool TakesFile(const ipc::Request& request) {
  const auto any_in_file = [](const auto& items) {
    return std::any_of(items.begin(), items.end(),
                       [](const auto& item) { return item.has_offset(); });
  };
  const ipc::Chat& chat =
      request.has_tokenize() ? request.tokenize().chat() : request.generate().chat();
  return request.has_add_model() || request.has_back_up() || request.has_restore() ||
         any_in_file(request.run().inputs()) ||
         std::any_of(chat.messages().begin(), chat.messages().end(),
                     [&](const auto& message) { return any_in_file(message.pictures()); });
}

// An arena's allocator takes no context.
struct ArenaIsFull {};
thread_local uint64_t arena_bytes_left = 0;

void* AllocateWithinLimit(size_t bytes) {
  if (bytes > arena_bytes_left) throw ArenaIsFull();
  arena_bytes_left -= bytes;
  return ::operator new(bytes);
}

}  // namespace

int PriorityOf(ipc::Request& request) {
  int priority = ipc::PRIORITY_NORMAL;
  VisitTaskRequest(request, [&](const auto& body) { priority = body.priority(); });
  return priority;
}

bool RequestReader::Receive(int socket) {
  std::array<char, 64 << 10> buffer;
  size_t wanted = kReadAheadBytes;
  if (const auto frame = frames_.Peek(); frame && admitted_)
    wanted = std::min(buffer.size(), wanted + frame->length - frame->bytes.size());
  std::vector<int> descriptors;
  const ssize_t count = ipc::ReceiveSome(socket, {buffer.data(), wanted}, &descriptors);
  if (count < 0 && errno == EAGAIN) return true;
  for (const int descriptor : descriptors) files_.emplace_back(descriptor);
  if (count <= 0) return false;
  frames_.Append({buffer.data(), static_cast<size_t>(count)});
  return true;
}

RequestReader::Outcome RequestReader::Next(bool input_is_due) {
  input_is_due_ = input_is_due;
  if (files_.size() > kMaxUnclaimedFiles)
    return Broken{ipc::Error::PROTOCOL, "descriptors were sent that no request takes"};
  if (broken_after_skip_ && !frames_.is_skipping()) return *broken_after_skip_;
  const std::optional<ipc::FrameReader::Frame> frame = frames_.Peek();
  if (!frame) return NeedsBytes();
  if (frame->length > ipc::kMaxRequestBytes) {
    return Broken{ipc::Error::PROTOCOL, fmt::format("a frame is larger than the limit of {} bytes",
                                                    ipc::kMaxRequestBytes)};
  }
  if (frame->bytes.size() < std::min(frame->length, kFrameHeadBytes)) return NeedsBytes();
  if (!charge_) {
    charge_ = std::make_shared<Ledger::Charge>(ledger_, peer_.account);
    received_ = Clock::now();
  }
  if (!admitted_) {
    if (std::optional<Outcome> kept_out = AdmitFrame(*frame)) return std::move(*kept_out);
    admitted_ = true;
  }
  if (frame->bytes.size() < frame->length) return NeedsBytes();
  return TakeFrame(frame->bytes);
}

// Nothing if the frame may be read.
std::optional<RequestReader::Outcome> RequestReader::AdmitFrame(
    const ipc::FrameReader::Frame& frame) {
  const FrameHead head = HeadOf(frame.bytes);
  if (head.is_input && frame.length <= ipc::kAudioAheadBytes + 2 * kFrameHeadBytes) {
    // Without an open request, it may have crossed the last event on the way.
    if (!takes_input_(head.id) && frame.length > Ledger::kSmallBytes)
      return Drop(head.id, std::nullopt);
    // It never waits, but is charged: its request may end before the frame does.
    charge_->Set(frame.length);
    return std::nullopt;
  }
  const Result<bool> has_room = Ask(frame.length, /*urgent=*/false);
  if (has_room) return *has_room ? std::nullopt : std::optional<Outcome>(NeedsRoom());
  files_.clear();
  if (head.id == 0 || head.is_input) {
    // No request can be named, so the connection ends. The client first gets to finish its write,
    // or it would see a broken pipe instead of the cause.
    broken_after_skip_ = Broken{ipc::Error::RESOURCE_EXHAUSTED, has_room.error().message};
    return Drop(head.id, std::nullopt);
  }
  return Drop(head.id, ErrorEvent(ipc::Error::RESOURCE_EXHAUSTED, has_room.error().message));
}

RequestReader::Outcome RequestReader::TakeFrame(std::string_view frame) {
  Broken malformed{ipc::Error::PROTOCOL, "a frame does not hold a Request message"};
  const uint64_t most_bytes = ledger_.capacity_bytes() / 2;
  if (!survey_) {
    survey_ = SurveyOf(frame, most_bytes);
    if (!survey_) return malformed;
  }
  const Survey survey = *survey_;
  const Result<bool> has_room =
      survey.is_whole
          ? Ask(survey.bytes, survey.urgent)
          : Fail(ErrorCode::kResourceExhausted,
                 "once parsed, the request takes more than the {} bytes that the memory "
                 "budget allows",
                 most_bytes);
  const bool is_late = survey.deadline && Clock::now() >= received_ + *survey.deadline;
  if (has_room && !*has_room && !is_late) return NeedsRoom();
  UniqueFd file = survey.takes_file ? TakeFile() : UniqueFd();
  if (!has_room) {
    // Whether a descriptor that is waiting is its own may be unknown.
    if (survey.id == 0 || (!survey.is_whole && !files_.empty()))
      return Broken{ipc::Error::RESOURCE_EXHAUSTED, has_room.error().message};
    return Drop(survey.id, ErrorEvent(ipc::Error::RESOURCE_EXHAUSTED, has_room.error().message));
  }
  if (!*has_room) {
    ipc::Event expired;
    expired.mutable_finish()->set_reason(ipc::Finish::DEADLINE);
    return Drop(survey.id, std::move(expired));
  }
  Arrival arrival{.file = std::move(file), .received = received_, .charge = charge_};
  if (frames_.Next(arrival.request) != ipc::FrameReader::Outcome::kMessage) return malformed;
  EndFrame();
  return arrival;
}

// A parsed message can take fifty times its frame, so it is first parsed into an arena that has a
// limit. Nothing if it is malformed.
std::optional<RequestReader::Survey> RequestReader::SurveyOf(std::string_view frame,
                                                             uint64_t arena_bytes) {
  google::protobuf::ArenaOptions options;
  options.block_alloc = AllocateWithinLimit;
  options.block_dealloc = [](void* block, size_t /*bytes*/) { ::operator delete(block); };
  arena_bytes_left = arena_bytes;
  google::protobuf::Arena arena(options);
  ipc::Request& request = *google::protobuf::Arena::CreateMessage<ipc::Request>(&arena);
  Survey survey;
  try {
    if (!request.ParseFromArray(frame.data(), static_cast<int>(frame.size()))) return std::nullopt;
    survey.bytes = frame.size() + arena.SpaceAllocated();
    if (request.has_transcribe()) survey.bytes = std::max(survey.bytes, kTranscriptionBytes);
    if (request.has_speak())
      survey.bytes += kSpeakingBytes + (request.speak().more() ? ipc::kAudioAheadBytes : 0);
    if (request.has_audio() || request.has_text()) survey.bytes = 0;
  } catch (const ArenaIsFull&) {
    survey.is_whole = false;
  }
  survey.id = request.id();
  survey.urgent = PriorityOf(request) == ipc::PRIORITY_INTERACTIVE;
  survey.takes_file = TakesFile(request);
  if (request.has_deadline_ms()) survey.deadline.emplace(request.deadline_ms());
  return survey;
}

Result<bool> RequestReader::Ask(uint64_t bytes, bool urgent) {
  Result<bool> has_room = charge_->Ask(bytes, urgent, Clock::now());
  grown_ |= has_room.value_or(false) && bytes > Ledger::kSmallBytes;
  if (has_room.value_or(true) || !input_is_due_ ||
      Clock::now() < received_ + kLongestWaitBeforeInput)
    return has_room;
  return Fail(
      ErrorCode::kResourceExhausted,
      "the request must wait for memory, and would hold up this connection's audio or text; send "
      "it later, or on another connection");
}

UniqueFd RequestReader::TakeFile() {
  if (files_.empty()) return UniqueFd();
  UniqueFd file = std::move(files_.front());
  files_.erase(files_.begin());
  return file;
}

RequestReader::Outcome RequestReader::Drop(uint64_t id, std::optional<ipc::Event> event) {
  frames_.Skip();
  EndFrame();
  if (event) {
    event->set_id(id);
    event->set_last(true);
  }
  return Dropped{std::move(event)};
}

void RequestReader::EndFrame() {
  charge_.reset();
  admitted_ = false;
  survey_.reset();
}

}  // namespace hearth
