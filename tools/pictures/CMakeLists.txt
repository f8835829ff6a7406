pkg_check_modules(pictures REQUIRED IMPORTED_TARGET libexif libjpeg libpng libwebp libwebpdemux)

hearth_library(hearth_pictures SOURCES jpeg.cpp picture.cpp png.cpp webp.cpp
  PUBLIC hearth_base hearth_client PRIVATE PkgConfig::pictures)
