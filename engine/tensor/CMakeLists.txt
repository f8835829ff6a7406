hearth_library(hearth_tensor
  SOURCES difference.cpp npy.cpp sample.cpp stored.cpp tensor.cpp tensor_memory.cpp
  PUBLIC hearth_base)
