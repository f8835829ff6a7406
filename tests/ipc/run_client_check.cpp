// An app that runs a graph through libhearth: SOCKET MODEL ROWS. The graph takes x, floats of
// [rows, 4], and the app writes its outputs' elements to standard output.
#include <cstdio>
#include <numeric>

#include "ipc/client/hearth.hpp"

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  auto client = hearth::client::Client::Connect(argv[1]);
  if (!client) return 2;
  const int64_t rows = std::stoll(argv[3]);
  std::vector<float> x(rows * 4);
  std::iota(x.begin(), x.end(), 0.0f);
  if (client->Run(argv[2],
                  {{"x", HEARTH_FLOAT32, {rows + 1, 4}, x.data(), x.size() * sizeof(float)}}))
    return 2;
  const auto outputs =
      client->Run(argv[2], {{"x", HEARTH_FLOAT32, {rows, 4}, x.data(), x.size() * sizeof(float)}});
  if (!outputs) {
    std::fputs(outputs.error().message.c_str(), stderr);
    return 1;
  }
  for (const hearth_tensor* output : *outputs) {
    std::fprintf(stderr, "%s %d %zu\n", output->name, output->type, output->rank);
    std::fwrite(output->data, 1, output->bytes, stdout);
  }
  return 0;
} catch (const std::exception&) {
  return 2;
}
