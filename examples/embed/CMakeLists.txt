# A project of its own: it traces a model with ncc's frontend, compiles it, and trains it from C.
cmake_minimum_required(VERSION 3.20)
project(embed C CXX)

find_package(ncc 0.1 REQUIRED COMPONENTS frontend)

add_executable(trace Trace.cpp)
target_link_libraries(trace PRIVATE ncc::frontend)

add_custom_command(OUTPUT line.ncx
                   COMMAND trace > line.mlir
                   COMMAND ncc::ncc line.mlir -o line.ncx
                   DEPENDS trace)
add_custom_target(model ALL DEPENDS line.ncx)

add_executable(train train.c)
target_link_libraries(train PRIVATE ncc::runtime)
