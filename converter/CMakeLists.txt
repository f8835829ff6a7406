add_subdirectory(text)

cmake_path(GET ONNX_PROTO PARENT_PATH onnx_folder)
cmake_path(GET onnx_folder PARENT_PATH onnx_root)
hearth_protobuf(hearth_onnx_schema ${onnx_root} onnx/onnx.proto)
hearth_protobuf(hearth_onnx_newer_schema ${PROJECT_SOURCE_DIR} converter/onnx/newer_fields.proto)

hearth_library(hearth_converter
  SOURCES compile.cpp convert.cpp describe.cpp embedding.cpp generic_decoder.cpp model_config.cpp model_files.cpp
          operator_list.cpp package_plan.cpp plan_graphs.cpp report.cpp source_program.cpp verify.cpp
          accuracy/comparison.cpp accuracy/kv_range.cpp accuracy/measurement.cpp
          accuracy/product_error.cpp accuracy/ranked_outputs.cpp accuracy/samples.cpp
          accuracy/streamed_program.cpp
          accuracy/widening.cpp
          graph/constant.cpp graph/graph.cpp graph/kv_state.cpp graph/matrix.cpp graph/rewriter.cpp
          graph/sample_inputs.cpp
          lift/decoder_inputs.cpp lift/heads.cpp lift/lift.cpp lift/lift_attention.cpp
          lift/lift_routing.cpp lift/lift_rowwise.cpp lift/lift_scores.cpp lift/positions.cpp
          lift/mask_horizon.cpp lift/memory.cpp lift/prober.cpp lift/row_graph.cpp lift/tracer.cpp
          lift/windows.cpp
          onnx/given_weights.cpp onnx/import.cpp onnx/model_file.cpp onnx/safetensors.cpp
          onnx/weight_source.cpp
          passes/evaluate.cpp passes/fold_views.cpp passes/fuse_activations.cpp
          passes/fuse_expert_loops.cpp passes/fuse_patterns.cpp passes/fuse_rotary.cpp
          passes/keep_sampled_rows.cpp passes/lower_mixtures.cpp passes/pack_weights.cpp
          passes/quantized_weights.cpp passes/share_weights.cpp passes/split_products.cpp
          passes/fuse_attention.cpp passes/weight_matrices.cpp
          quantize/formats.cpp quantize/pack.cpp quantize/scale_range.cpp quantize/scale_search.cpp
          speech/speech_files.cpp speech/speech_graphs.cpp
  PUBLIC hearth_model
  PRIVATE hearth_convert_text hearth_onnx_newer_schema hearth_onnx_schema hearth_check hearth_embed
          nlohmann_json::nlohmann_json)
# Without trapping maths the compiler may vectorize the loops over weights. No result changes.
set_source_files_properties(graph/constant.cpp quantize/scale_range.cpp quantize/scale_search.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

hearth_program(hearth-convert SOURCES main.cpp out_of_memory.cpp PRIVATE hearth_converter CLI11::CLI11)
