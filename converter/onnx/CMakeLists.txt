cmake_path(GET ONNX_PROTO PARENT_PATH onnx_folder)
cmake_path(GET onnx_folder PARENT_PATH onnx_root)
hearth_protobuf(hearth_onnx_schema ${onnx_root} onnx/onnx.proto)
hearth_protobuf(hearth_onnx_newer_schema ${PROJECT_SOURCE_DIR} converter/onnx/newer_fields.proto)

hearth_library(hearth_convert_onnx COLD
  SOURCES given_weights.cpp import.cpp import_control_flow.cpp model_file.cpp safetensors.cpp
          weight_source.cpp
  PUBLIC hearth_convert_graph
  PRIVATE hearth_convert_files hearth_onnx_newer_schema hearth_onnx_schema)
