# The module that programs load at run time, with its shaders compiled in: see ../driver.h.
find_package(Vulkan 1.3 REQUIRED)
find_program(GLSLANG glslangValidator REQUIRED)

set(folder ${CMAKE_CURRENT_SOURCE_DIR}/../shaders)
set(generated ${PROJECT_BINARY_DIR}/generated/hearth_vulkan)
file(GLOB shared_sources CONFIGURE_DEPENDS ${folder}/*.glsl ${folder}/*.h)
file(MAKE_DIRECTORY ${generated})

# shader(NAME SOURCE [DEFINITION...])
macro(shader name source)
  set(definitions ${ARGN})
  list(TRANSFORM definitions PREPEND -D)
  add_custom_command(
    OUTPUT ${generated}/${name}.h
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 ${definitions} --vn ${name}
            -o ${generated}/${name}.h ${folder}/${source}.comp
    DEPENDS ${folder}/${source}.comp ${shared_sources}
    VERBATIM)
  list(APPEND headers ${generated}/${name}.h)
  string(APPEND includes "#include \"${name}.h\"\n")
  string(APPEND names " ${name},")
endmacro()

# In the order of enum Shader.
shader(kAdapterCode adapter)
shader(kAttentionCode attention)
shader(kConvCode conv)
shader(kRecurrenceCode recurrence)
shader(kRefineCode refine)
shader(kRoundCode round)
shader(kRouteCode route)
shader(kRowsCode rows)
shader(kSelectCode select)
shader(kFewFloatsCode product_few)
shader(kFewIntegersCode product_few INTEGER)
shader(kFewDotsCode product_few INTEGER DOT)
shader(kManyFloatsCode product_many)
shader(kManyIntegersCode product_many INTEGER)
shader(kManyDotsCode product_many INTEGER DOT)

# Debian 12's glslang and headers are older than cooperative matrices.
execute_process(COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 -DINTEGER -DCOOPERATIVE
                        -o ${generated}/probe.spv ${folder}/product_many.comp
                RESULT_VARIABLE probe_failed OUTPUT_QUIET ERROR_QUIET)
set(cooperative 0)
if(NOT probe_failed AND Vulkan_VERSION VERSION_GREATER_EQUAL 1.3.255)
  set(cooperative 1)
  shader(kManyCooperativeCode product_many INTEGER COOPERATIVE)
endif()
file(GENERATE OUTPUT ${generated}/shader_code.h CONTENT
     "${includes}constexpr std::span<const uint32_t> kShaderCode[] = {${names}};\n")

hearth_library(hearth_vulkan SHARED
  SOURCES choose_device.cpp memory.cpp pipelines.cpp recording.cpp vulkan_driver.cpp ${headers}
  PRIVATE hearth_base Vulkan::Vulkan)
target_include_directories(hearth_vulkan SYSTEM PRIVATE ${generated})
target_compile_definitions(hearth_vulkan PRIVATE HEARTH_COOPERATIVE=${cooperative})
target_link_options(hearth_vulkan PRIVATE LINKER:--exclude-libs,ALL)
