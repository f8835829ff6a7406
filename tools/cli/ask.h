#pragma once

#include "tools/cli/commands.h"

namespace hearth::cli {

// Runs one request on the model of `options`, and streams the answer to standard output unless that
// is to be JSON. Ctrl-C cancels the request.
client::Result<client::Answer> Ask(client::Client& daemon, const Options& options,
                                   client::Request request);

}  // namespace hearth::cli
