// What a backup's records may hold, and in which order. The writer and the reader apply the same
// rules, so a backup that was written can be restored.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "daemon/backup/record.pb.h"
#include "engine/base/result.h"

namespace hearth {

class RecordRules {
 public:
  // Checks the next record. After a failure, the object must not be used again.
  Status Check(const stored::Record& record);

  // Whether the latest conversation has more turns to come, or the latest package more pieces.
  bool awaits_more() const { return next_turn_ < turns_ || package_bytes_left_ > 0; }

 private:
  enum class Section { kConversations, kPackages, kVersions, kEnd };

  Status Enter(Section section);
  Status CheckConversation(const stored::ConversationHead& head);
  Status CheckTurn(const stored::NumberedTurn& turn);
  Status CheckPackage(const stored::PackageHead& head);
  Status CheckVersion(const std::string& serialized);

  Section section_ = Section::kConversations;
  int turns_ = 0, next_turn_ = 0;
  uint64_t package_bytes_left_ = 0;
  std::map<std::string, uint64_t> package_bytes_;  // By hash.
  std::pair<std::string, uint32_t> last_version_;
};

}  // namespace hearth
