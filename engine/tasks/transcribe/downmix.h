#pragma once

#include <span>
#include <vector>

namespace hearth {

// Appends the mean of the channels of a short block of interleaved frames. A channel that would
// cancel the channels before it, as a miswired microphone's does, is left out of this block's mean.
void Downmix(std::span<const float> frames, size_t channels, std::vector<float>& mono);

}  // namespace hearth
