# The CMakeLists.txt of the hardware check's bundle, which holds every header that it needs.
cmake_minimum_required(VERSION 3.16)
project(ncc-hardware-check CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Threads REQUIRED)
# The host only launches, so a quick build matters more than fast code.
add_compile_options(-O1)
add_compile_definitions(FMT_HEADER_ONLY NDEBUG)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

file(GLOB_RECURSE sources runtime/*.cpp harness/*.cpp)
add_library(runtime STATIC ${sources})
target_link_libraries(runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_executable(hardware-runner test/hardware/Runner.cpp)
add_executable(nccl-alone test/hardware/NcclAlone.cpp)
add_executable(ptx-calibrate test/ptxsim/Calibrate.cpp)
target_link_libraries(hardware-runner PRIVATE runtime)
target_link_libraries(nccl-alone PRIVATE runtime)
target_link_libraries(ptx-calibrate PRIVATE runtime)
