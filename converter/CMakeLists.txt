add_subdirectory(files)
add_subdirectory(graph)
add_subdirectory(onnx)
add_subdirectory(quantize)
add_subdirectory(passes)
add_subdirectory(network)
add_subdirectory(lift)
add_subdirectory(report)
add_subdirectory(compile)
add_subdirectory(package)
add_subdirectory(text)
add_subdirectory(checkpoint)
add_subdirectory(voice)
add_subdirectory(tasks)
add_subdirectory(accuracy)
add_subdirectory(calibrate)

hearth_library(hearth_converter COLD
  SOURCES convert.cpp
  PUBLIC hearth_convert_accuracy hearth_convert_calibrate hearth_convert_onnx hearth_convert_tasks
  PRIVATE hearth_check hearth_convert_checkpoint)
add_subdirectory(adapter)
add_subdirectory(cli)
