# Finds what ncc builds on, and sets the flags that every target shares.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Http REQUIRED IMPORTED_TARGET libmicrohttpd)

find_program(CCACHE ccache)
if(CCACHE)
  # Without the sloppiness, nothing built with the precompiled header is cached.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers
                    -Wno-missing-designated-field-initializers)
# A program that does not serve need not load the HTTP library.
add_link_options(-fuse-ld=lld LINKER:--as-needed)
if(SKBUILD)
  # The wheel carries its libraries. Unlike a RUNPATH, an RPATH also finds what those load in turn.
  set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
  add_link_options(LINKER:--disable-new-dtags)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)
