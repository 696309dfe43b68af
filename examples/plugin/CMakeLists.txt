# A project of its own: a pass in C++ that ncc and ncc-opt load with --load-pass-plugin.
cmake_minimum_required(VERSION 3.20)
project(plugin C CXX)

find_package(ncc 0.1 REQUIRED COMPONENTS frontend)

add_library(MergeMatmuls MODULE MergeMatmuls.cpp)
target_link_libraries(MergeMatmuls PRIVATE ncc::dialect)
