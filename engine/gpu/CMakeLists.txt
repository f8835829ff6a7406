hearth_library(hearth_gpu
  SOURCES attention.cpp builder.cpp device.cpp device_pages.cpp logit_download.cpp
          model_context.cpp offload.cpp products.cpp program.cpp step_tables.cpp
  PUBLIC hearth_matmul hearth_state PRIVATE ${CMAKE_DL_LIBS})

if(HEARTH_BUILD_VULKAN)
  add_subdirectory(vulkan)
  add_dependencies(hearth_gpu hearth_vulkan)
endif()
