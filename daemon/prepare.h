// Checks a request's fields and turns its text into tokens. Any thread but the loop's may call.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/model_cache.h"
#include "daemon/scheduler/job.h"
#include "ipc/hearth.pb.h"

namespace hearth {

// A name is short UTF-8 without control characters, so it is safe in a message or a log. `what` is
// for the refusal: "model name". This one is quick enough for the loop.
Status CheckName(std::string_view what, std::string_view name);

Result<std::vector<TokenId>> TokenizeText(const ServedModel& model, std::string_view text,
                                          bool starts_sequence);

Result<JobSpec> PrepareJob(const ServedModel& model, const ipc::Generate& request);

}  // namespace hearth
