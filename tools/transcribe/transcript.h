// Formats a transcript as text, JSON, SRT or VTT while its segments arrive.
#pragma once

#include <string>

#include "engine/base/json.h"
#include "ipc/client/hearth.h"

namespace hearth {

enum class TranscriptFormat { kText, kJson, kSrt, kVtt };

class Transcript {
 public:
  explicit Transcript(TranscriptFormat format) : format_(format) {}

  // Add and End return the text that can be written now. For JSON, End returns all of it.
  std::string Add(const hearth_event& event);
  std::string End(const hearth_finish& finish) const;

  bool empty() const { return count_ == 0; }

 private:
  TranscriptFormat format_;
  int count_ = 0;
  // Only for JSON.
  std::string text_;
  Json segments_ = Json::array();
};

}  // namespace hearth
