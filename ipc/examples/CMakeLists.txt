# Builds against an installed Hearth: cmake -S . -B build && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(HearthExamples LANGUAGES C CXX)

find_package(Hearth 0.1 REQUIRED)

add_executable(ask ask.c)
add_executable(event_loop event_loop.c)
add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
foreach(example ask event_loop classify)
  target_link_libraries(${example} PRIVATE Hearth::hearth)
endforeach()
