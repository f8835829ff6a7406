hearth_library(hearth_convert_checkpoint COLD
  SOURCES config.cpp decoder_graph.cpp encoder_graph.cpp export_command.cpp families.cpp
          graph_builder.cpp import_checkpoint.cpp rotary.cpp tensors.cpp
          text_to_text_graphs.cpp vision_graph.cpp unread_keys.cpp
  PUBLIC hearth_convert_graph
  PRIVATE hearth_convert_onnx hearth_convert_text)
