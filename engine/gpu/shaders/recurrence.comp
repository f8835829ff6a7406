// Linear attention. A workgroup takes one block of one sequence's state through the step's tokens,
// in registers. An invocation holds every fourth row of one column.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 128) in;
#define TASK RecurrenceTask
#include "common.glsl"

TABLE(Recurrences, Recurrence, 8);

layout(constant_id = 0) const uint kKeySize = 4;

const uint kBlockColumns = 32, kSlices = gl_WorkGroupSize.x / kBlockColumns;
const uint kCells = (kKeySize + kSlices - 1) / kSlices;

shared float partials[gl_WorkGroupSize.x];

float SumOverSlices(float value) {
  partials[THREAD] = value;
  barrier();
  float sum = 0;
  [[unroll]] for (uint slice = 0; slice < kSlices; ++slice)
    sum += partials[slice * kBlockColumns + THREAD % kBlockColumns];
  barrier();
  return sum;
}

#define FOR_CELLS(cell) [[unroll]] for (uint cell = 0; cell < kCells; ++cell) \
  if (kKeySize % kSlices == 0 || ROW_OF(cell) < kKeySize)
#define ROW_OF(cell) (cell * kSlices + THREAD / kBlockColumns)

void main() {
  if (gl_WorkGroupID.y >= STEP.sequence_count) return;
  const SequenceInfo sequence = SEQUENCE(gl_WorkGroupID.y);
  const Recurrence op = Recurrences(task.recurrence).at[0];
  const uint blocks = CeilDiv(op.value_size, kBlockColumns), head = GROUP_X / blocks;
  const uint column = GROUP_X % blocks * kBlockColumns + THREAD % kBlockColumns;
  const uint first_key = head / (op.value_heads / op.key_heads) * kKeySize;
  const uint readers = IsNull(op.result.first) ? 0 : max(1, op.query_heads / op.value_heads);
  const bool decays_by_key = op.decay.width > op.value_heads;
  Floats state = Floats(Plus(sequence.state, 4 * (op.state_offset + GROUP_X * kBlockColumns * kKeySize)));
  float cells[kCells];
  FOR_CELLS(cell) cells[cell] = state.at[cell * gl_WorkGroupSize.x + THREAD];

  for (uint token = 0; token < sequence.count; ++token) {
    const uint row = sequence.first_row + token;
    Floats keys = Row(op.key, row), decays = Row(op.decay, row);
    if (decays_by_key) {
      FOR_CELLS(cell) cells[cell] *= decays.at[head * kKeySize + ROW_OF(cell)];
    } else if (op.decay.width != 0) {
      const float decay = decays.at[head];
      FOR_CELLS(cell) cells[cell] *= decay;
    }
    float update = column < op.value_size ? Row(op.value, row).at[head * op.value_size + column] : 0;
    if (op.beta.width != 0) {
      float predicted = 0;
      FOR_CELLS(cell) predicted += keys.at[first_key + ROW_OF(cell)] * cells[cell];
      update = (update - SumOverSlices(predicted)) * Row(op.beta, row).at[op.beta.width > 1 ? head : 0];
    }
    FOR_CELLS(cell) cells[cell] += keys.at[first_key + ROW_OF(cell)] * update;
    for (uint reader = head * readers; reader < (head + 1) * readers; ++reader) {
      const uint first_query = reader / max(1, op.value_heads / op.query_heads) * kKeySize;
      Floats queries = Row(op.query, row);
      float read = 0;
      FOR_CELLS(cell) read += queries.at[first_query + ROW_OF(cell)] * cells[cell];
      read = SumOverSlices(read);
      if (THREAD < kBlockColumns && column < op.value_size)
        Row(op.result, row).at[reader * op.value_size + column] = read * op.scale;
    }
    if (token + 1 + sequence.drafts == sequence.count) {
      FOR_CELLS(cell) state.at[cell * gl_WorkGroupSize.x + THREAD] = cells[cell];
    }
  }
}
