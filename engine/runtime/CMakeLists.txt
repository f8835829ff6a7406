hearth_library(hearth_runtime
  SOURCES executor.cpp graph_run.cpp memory_plan.cpp model.cpp program.cpp run_model.cpp
          tensor_program.cpp
  PUBLIC hearth_cache hearth_onnx_ops hearth_ops hearth_package hearth_text)
