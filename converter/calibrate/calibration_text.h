// The texts that calibration runs a model on.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/model/model.h"

namespace hearth {

using Texts = std::vector<std::vector<TokenId>>;

// Has the model write `count` texts of `length` tokens. They depend only on the model and the CPU's
// kind. `progress` is called with the fraction that is done.
Result<Texts> SampleTexts(const std::shared_ptr<const Model>& model, int count, int length,
                          ThreadPool& threads, const std::function<void(double)>& progress);

// At most `count` pieces of up to `length` tokens, spread evenly over `text`.
Result<Texts> CutText(const TextModel& tokenizer, std::string_view text, int count, int length);

}  // namespace hearth
