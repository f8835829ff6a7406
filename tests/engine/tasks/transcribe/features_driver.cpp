// features_driver MEL_BINS < samples > features, both as float32.
#include <cstdio>
#include <string>

#include "engine/base/thread_pool.h"
#include "engine/tasks/transcribe/features.h"

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  std::vector<float> samples(hearth::kWindowSamples);
  samples.resize(std::fread(samples.data(), sizeof(float), samples.size(), stdin));
  hearth::ThreadPool threads(2);
  const auto features = hearth::LogMelFeatures(samples, std::stoi(argv[1]),
                                               {nullptr, &threads, hearth::TensorMemory()});
  return features && std::fwrite(features->data(), features->bytes(), 1, stdout) == 1 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
