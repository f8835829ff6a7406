#include "tools/audio/codecs.h"

#include <dlfcn.h>

namespace hearth {

Result<const Codecs*> LoadCodecs() {
  // It is beside libhearth, and is never unloaded.
  void* module = dlopen("libhearth_codecs.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "HearthCodecs") : nullptr;
  if (entry == nullptr)
    return Fail(ErrorCode::kUnsupported, "install the package hearth-codecs ({})", dlerror());
  return reinterpret_cast<decltype(&HearthCodecs)>(entry)();
}

}  // namespace hearth
