// A causal convolution. An invocation takes one column of one sequence, and owns its state.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 64) in;
#define TASK ConvTask
#include "common.glsl"

layout(constant_id = 0) const uint kTaps = 1;

void main() {
  const uint column = GROUP_X * kConvColumns + THREAD, width = task.source.width;
  if (gl_WorkGroupID.y >= STEP.sequence_count || column >= width) return;
  const SequenceInfo sequence = SEQUENCE(gl_WorkGroupID.y);
  const uint history = (kTaps - 1) * task.dilation;
  Floats state = Floats(Plus(sequence.state, 4 * (task.state_offset + column)));
  // The state's rows, and then the step's.
#define INPUT(index) \
  ((index) < history ? state.at[(index) * width] : Row(task.source, sequence.first_row + (index) - history).at[column])
  for (uint token = 0; !IsNull(task.result.first) && token < sequence.count; ++token) {
    float sum = IsNull(task.bias) ? 0 : Constants(task.bias).at[column];
    [[unroll]] for (uint tap = 0; tap < kTaps; ++tap)
      sum = fma(INPUT(token + tap * task.dilation), Constants(task.weights).at[tap * width + column], sum);
    Row(task.result, sequence.first_row + token).at[column] = sum;
  }
  for (uint slot = 0; slot < history; ++slot)
    state.at[slot * width] = INPUT(slot + sequence.count - sequence.drafts);
}
