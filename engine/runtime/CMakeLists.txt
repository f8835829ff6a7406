hearth_library(hearth_runtime
  SOURCES create_decoder.cpp decoder.cpp embedder.cpp executor.cpp graph_decoder.cpp graph_run.cpp graph_step.cpp memory_plan.cpp
          model.cpp program.cpp run_model.cpp speech_model.cpp state_layout.cpp tensor_program.cpp
  PUBLIC hearth_cache hearth_onnx_ops hearth_ops hearth_package hearth_text)
