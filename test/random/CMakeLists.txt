add_executable(ncc-random Main.cpp Pool.cpp RandomGraph.cpp)
nc_use_mlir(ncc-random)
target_link_libraries(ncc-random PRIVATE NcDialect)
add_dependencies(ncc-random ncc)
add_test(NAME random-graphs COMMAND ncc-random 0 60)
# A gradient that is zero only up to the rounding of softmax's own rule.
add_test(NAME random-graph-softmax-shift COMMAND ncc-random 1067 1)
