hearth_library(hearth_convert_accuracy
  SOURCES comparison.cpp kv_range.cpp measurement.cpp product_error.cpp ranked_outputs.cpp
          samples.cpp streamed_program.cpp verify.cpp widening.cpp
  PUBLIC hearth_convert_package hearth_convert_passes hearth_convert_report hearth_model)
