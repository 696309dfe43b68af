# How a code folder becomes a library.

# Owns the precompiled header of LLVM and MLIR, which the other targets reuse.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp CONTENT "")
add_library(NcPrecompiled OBJECT ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp)
target_precompile_headers(NcPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

function(nc_use_mlir target)
  target_include_directories(${target} SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp" -fPIC)
  target_link_libraries(${target} PUBLIC MLIR LLVM)
  if(NOT target STREQUAL NcPrecompiled)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_precompile_headers(${target} REUSE_FROM NcPrecompiled)
  endif()
endfunction()
nc_use_mlir(NcPrecompiled)

# nc_library(NAME [MLIR] [USES libraries...]): every source below the current folder, but for
# those of a subfolder with a CMakeLists.txt.
function(nc_library name)
  cmake_parse_arguments(ARG "MLIR" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB lists RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    file(GLOB_RECURSE apart ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${apart})
  endforeach()
  add_library(${name} STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp)
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  if(ARG_MLIR)
    nc_use_mlir(${name})
  else()
    # These run inside every training step, so they are optimized in every preset.
    target_compile_options(${name} PRIVATE -O2)
  endif()
endfunction()

# nc_tablegen(TARGET FILE.td OUTPUT FLAG...): generates generated/<folder>/OUTPUT before TARGET.
function(nc_tablegen target source output)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(path ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  file(GLOB_RECURSE definitions ${CMAKE_CURRENT_SOURCE_DIR}/*.td)
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} -I ${LLVM_INCLUDE_DIR}
            -I ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path}
    DEPENDS ${definitions})
  target_sources(${target} PRIVATE ${path})
endfunction()

# Adds each folder of the current one that has a CMakeLists.txt.
function(nc_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
