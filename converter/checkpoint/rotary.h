// The frequencies of a rotary embedding, for each `rope_type` of transformers that is implemented.
#pragma once

#include <vector>

namespace hearth::checkpoint {

class Config;

struct Rotary {
  std::vector<float> frequencies;  // In radians a position, for each pair that is turned.
  float amplitude = 1;             // Multiplies the sines and cosines.
  double theta = 0;
  int context = 0;  // The model's context, which scaling may have extended.
  // LongRoPE uses these instead, in a sequence that is longer than `short_length`.
  std::vector<float> long_frequencies;
  int short_length = 0;
};

// What applies unless the rotary parameters themselves say otherwise.
struct RotaryDefaults {
  int head_size;
  int context;
  double theta;
  double fraction = 0;  // Of each head that is turned. 0 if the family cannot turn only a part.
  int original_context = 0;         // If not 0, it overrides the one in the parameters.
  bool is_always_longrope = false;  // Older files of Phi-3 call LongRoPE "su" or "yarn".
};

// `parameters` is the section `rope_parameters` or `rope_scaling`.
Rotary ReadRotary(Config& parameters, const RotaryDefaults& defaults);

}  // namespace hearth::checkpoint
