# Every dependency comes from the distribution; tools/packages.txt lists the Debian packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(kissfft REQUIRED IMPORTED_TARGET kissfft-float)
pkg_check_modules(soxr REQUIRED IMPORTED_TARGET soxr)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Found by file: flatbuffers' CMake package changes its name between versions, and oneDNN's asks
# for OpenCL headers that a CPU build never uses.
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

if(HEARTH_BUILD_CONVERTER)
  pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl>=7.85)
  find_file(ONNX_PROTO onnx/onnx.proto REQUIRED)
endif()
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
