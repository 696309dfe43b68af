# The stand-in driver: ptxsim/libcuda.so.1 in the build folder.
file(GLOB sources CONFIGURE_DEPENDS machine/*.cpp isa/*.cpp driver/*.cpp)
add_library(ptxsim SHARED ${sources})
set_target_properties(ptxsim PROPERTIES
                      OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ptxsim)
target_link_libraries(ptxsim PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# Registers are read as several types, and each PTX instruction rounds once.
target_compile_options(ptxsim PRIVATE -O2 -fno-strict-aliasing -ffp-contract=off -fno-math-errno)
# The counters outlive a dlclose, as the real driver's state does.
target_link_options(ptxsim PRIVATE LINKER:-z,nodelete)

# A warp is a loop over 32 lanes, so the host's widest vectors pay. The level is named, where
# `native` would let a compiler cache mix hosts up.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND EXISTS /proc/cpuinfo)
  file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
  if(features MATCHES " avx512vl")
    target_compile_options(ptxsim PRIVATE -march=x86-64-v4 -mprefer-vector-width=512)
  elseif(features MATCHES " avx2")
    target_compile_options(ptxsim PRIVATE -march=x86-64-v3)
  endif()
endif()

# The stand-in for NCCL, beside the driver.
file(GLOB sources CONFIGURE_DEPENDS nccl/*.cpp)
add_library(ptxsim-nccl SHARED ${sources})
set_target_properties(ptxsim-nccl PROPERTIES
                      OUTPUT_NAME nccl SOVERSION 2 CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ptxsim)
target_link_libraries(ptxsim-nccl PRIVATE ptxsim fmt::fmt)

add_executable(ptx-calibrate Calibrate.cpp)
target_link_libraries(ptx-calibrate PRIVATE NcRuntime)

add_subdirectory(tests)
