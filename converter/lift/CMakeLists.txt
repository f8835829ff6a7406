hearth_library(hearth_convert_lift
  SOURCES decoder_inputs.cpp elementwise.cpp encoder_output.cpp heads.cpp lift.cpp
          lift_attention.cpp lift_elementwise.cpp lift_routing.cpp lift_rowwise.cpp lift_scores.cpp
          lift_states.cpp mask_horizon.cpp positions.cpp prober.cpp row_graph.cpp
          score_biases.cpp sliding_windows.cpp token_ids.cpp tracer.cpp
  PUBLIC hearth_convert_passes)
