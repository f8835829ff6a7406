// Renders a conversation with a model's templates, marking all text that the caller wrote (see
// MarkedText).
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/text/jinja/template.h"
#include "engine/text/marked_text.h"
#include "engine/text/text_model.h"

namespace hearth {

class ChatTemplate {
 public:
  // A template that does not parse causes an error only when it is used.
  static Result<ChatTemplate> Create(std::optional<std::string_view> source,
                                     std::optional<std::string_view> tool_source,
                                     std::string_view variables_json, bool takes_parts);

  Result<MarkedText> Render(std::span<const ChatMessage> messages,
                            const ChatOptions& options) const;

  std::vector<std::string> Problems() const;

 private:
  std::optional<Result<jinja::Template>> default_;
  std::optional<Result<jinja::Template>> for_tools_;
  jinja::Entries variables_;
  bool takes_parts_ = false;
};

}  // namespace hearth
