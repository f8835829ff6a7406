// Estimates the peak memory that a request needs while it is tokenized and its grammar is built.
#pragma once

#include <cstdint>

#include "ipc/hearth.pb.h"

namespace hearth {

uint64_t BytesToPrepare(const ipc::Generate& request);
uint64_t BytesToPrepare(const ipc::Tokenize& request);
uint64_t BytesToPrepare(const ipc::Embed& request);
uint64_t BytesToPrepare(const ipc::Rerank& request);
// The figures above leave out a chat's pictures.
uint64_t BytesForPixels(uint64_t pixel_bytes);

// For a conversation whose context takes `stored_bytes` in the database. Showing it needs memory to
// load it, and continuing it also needs memory to tokenize it.
uint64_t BytesToShow(uint64_t stored_bytes);
uint64_t BytesToContinue(uint64_t stored_bytes);

}  // namespace hearth
