#include "daemon/backup/record_rules.h"

#include "daemon/base/names.h"
#include "daemon/conversations/turn.pb.h"
#include "engine/package/header.h"
#include "ipc/hearth.pb.h"

namespace hearth {
namespace {

Status Require(bool holds, std::string_view otherwise) {
  if (holds) return {};
  return Fail(ErrorCode::kBadFile, "{}", otherwise);
}

}  // namespace

Status RecordRules::Check(const stored::Record& record) {
  switch (record.kind_case()) {
    case stored::Record::kConversation: return CheckConversation(record.conversation());
    case stored::Record::kTurn: return CheckTurn(record.turn());
    case stored::Record::kPackage: return CheckPackage(record.package());
    case stored::Record::kPackagePiece: {
      const size_t bytes = record.package_piece().size();
      HEARTH_TRY(Require(bytes > 0 && bytes <= package_bytes_left_, "a piece fits no package"));
      package_bytes_left_ -= bytes;
      return {};
    }
    case stored::Record::kVersion: return CheckVersion(record.version());
    case stored::Record::kEnd: return Enter(Section::kEnd);
    case stored::Record::KIND_NOT_SET: break;
  }
  return Fail(ErrorCode::kBadFile, "a record is of no known kind");
}

Status RecordRules::Enter(Section section) {
  HEARTH_TRY(Require(!awaits_more(), "a conversation or a package lacks its end"));
  return Require(std::exchange(section_, section) <= section, "a record is out of order");
}

Status RecordRules::CheckConversation(const stored::ConversationHead& head) {
  HEARTH_TRY(Enter(Section::kConversations));
  HEARTH_TRY(CheckName("model name", head.model()));
  HEARTH_TRY(CheckName("conversation id", head.id()));
  turns_ = head.turns();
  next_turn_ = 0;
  return Require(turns_ >= 0, "a count of turns is negative");
}

Status RecordRules::CheckTurn(const stored::NumberedTurn& turn) {
  // Pruning leaves one gap, after the first turn.
  const bool follows = turn.number() == next_turn_ || (next_turn_ == 1 && turn.number() > 1);
  HEARTH_TRY(Require(follows && turn.number() < turns_, "a turn is missing or out of order"));
  next_turn_ = turn.number() + 1;
  return Require(stored::Turn().ParseFromString(turn.turn()), "a turn cannot be read");
}

Status RecordRules::CheckPackage(const stored::PackageHead& head) {
  HEARTH_TRY(Enter(Section::kPackages));
  // The hash becomes a file's name.
  const std::string& hash = head.content_hash();
  HEARTH_TRY(Require(hash.size() == 2 * sizeof(ContentHash) &&
                         hash.find_first_not_of("0123456789abcdef") == std::string::npos,
                     "a package's hash is malformed"));
  HEARTH_TRY(Require(head.file_bytes() >= sizeof(PackageHeader), "a package is too short"));
  package_bytes_left_ = head.file_bytes();
  return Require(package_bytes_.emplace(hash, head.file_bytes()).second, "a package comes twice");
}

Status RecordRules::CheckVersion(const std::string& serialized) {
  HEARTH_TRY(Enter(Section::kVersions));
  ipc::ModelInfo model;
  HEARTH_TRY(Require(model.ParseFromString(serialized) && model.version() > 0 && !model.read_only(),
                     "a model's description cannot be read"));
  HEARTH_TRY(CheckName("model name", model.name()));
  const auto package = package_bytes_.find(model.content_hash());
  HEARTH_TRY(Require(package != package_bytes_.end() && package->second == model.file_bytes(),
                     "a model's package is missing"));
  const auto before = std::exchange(last_version_, {model.name(), model.version()});
  return Require(before < last_version_, "a model's version is out of order");
}

}  // namespace hearth
