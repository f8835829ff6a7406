// A decoder that also attends to an encoder's states, its *memory*.
//
// The states are traced as if there were one for each token of the step, so that what is made of
// them becomes operators on rows too. Data flow then tells the two kinds of rows apart.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Renames the attentions whose keys and values come from `memory`, and drops their questions.
Lifted<void> MarkCrossAttention(Graph& lifted, ValueId encoder_output, DeferredChecks& checks);

// Takes out of a finished decoder all that depends only on its second input. That graph gives the
// key and the value of each cross-attention.
Graph SplitOffCrossKv(Graph& decoder);

}  // namespace hearth
