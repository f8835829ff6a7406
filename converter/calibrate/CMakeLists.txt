hearth_library(hearth_convert_calibrate
  SOURCES calibration.cpp calibration_text.cpp divergence.cpp input_moments.cpp
          matrix_sweep.cpp node_runner.cpp
  PUBLIC hearth_convert_package hearth_convert_report hearth_model
  PRIVATE hearth_generate)
