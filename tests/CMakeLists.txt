find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_subdirectory(engine)
add_subdirectory(converter)
add_subdirectory(ipc)
add_subdirectory(daemon)
add_subdirectory(fuzz)
