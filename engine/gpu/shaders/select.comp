// Gives the host the logits that sampling needs, in two dispatches: see SelectTask.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 256) in;
#define TASK SelectTask
#include "common.glsl"

layout(constant_id = 0) const uint kPhase = 0;

const uint kThreads = gl_WorkGroupSize.x;

shared uint largest_keys[kThreads];
shared uint threshold;
shared uint chosen_count;

// Keys are ordered as their floats are. What is not finite comes first, for the sampler to report.
uint KeyOf(uint bits) {
  const uint kSign = 0x80000000, magnitude = bits & ~kSign;
  if (magnitude >= kInfinityBits) return 0xFFFFFFFF;
  return bits >= kSign ? kSign - magnitude : kSign + magnitude;
}

ConstantWords LogitsOf(uint row) { return ConstantWords(RowAddress(task.logits, row)); }

void CopyRow(uint row, uint first, uint stride) {
  Words copy = Words(RowAddress(task.whole, row));
  for (uint at = first; at < task.logits.width; at += stride) copy.at[at] = LogitsOf(row).at[at];
}

uint LargestKey(uint row, uint pile) {
  uint largest = 0;
  for (uint at = pile; at < task.logits.width; at += kSelectPiles) largest = max(largest, KeyOf(LogitsOf(row).at[at]));
  return largest;
}

// Each invocation finds the largest key of some piles. At least `candidates` logits reach the one
// of these that has that rank.
void FindThreshold(Words maxima, uint candidates) {
  uint own = 0;
  [[unroll]] for (uint first = 0; first < kSelectPiles; first += kThreads) own = max(own, maxima.at[first + THREAD]);
  largest_keys[THREAD] = own;
  barrier();
  uint rank = 1;
  for (uint other = 0; other < kThreads; ++other) {
    const uint key = largest_keys[other];
    if (key > own || (key == own && other < THREAD)) ++rank;
  }
  if (rank == candidates) threshold = own;
}

void Choose(uint row, uint pile, Words chosen) {
  for (uint at = pile; at < task.logits.width; at += kSelectPiles) {
    const uint bits = LogitsOf(row).at[at];
    if (KeyOf(bits) < threshold) continue;
    const uint place = atomicAdd(chosen_count, 1);
    if (place >= kMostChosen) return;
    chosen.at[1 + 2 * place] = at;
    chosen.at[2 + 2 * place] = bits;
  }
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (row >= RowCount()) return;
  const uint candidates = SEQUENCE(InfoOf(row).sequence).candidates;
  const bool wants_all = candidates == 0 || candidates > kMostCandidates;
  Words maxima = Words(RowAddress(task.maxima, row)), chosen = Words(RowAddress(task.chosen, row));
  if (kPhase == 0) {
    const uint pile = GROUP_X * kThreads + THREAD;
    if (wants_all) CopyRow(row, pile, kSelectPiles);
    else maxima.at[pile] = LargestKey(row, pile);
    return;
  }
  if (THREAD == 0) chosen.at[0] = kMostChosen + 1;
  if (wants_all) return;
  if (THREAD == 0) chosen_count = 0;
  FindThreshold(maxima, candidates);
  barrier();
  for (uint pile = THREAD; pile < kSelectPiles; pile += kThreads) {
    if (maxima.at[pile] >= threshold) Choose(row, pile, chosen);
  }
  barrier();
  if (THREAD == 0) chosen.at[0] = chosen_count;
  if (chosen_count > kMostChosen) CopyRow(row, THREAD, kThreads);
}
