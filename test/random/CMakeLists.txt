add_executable(ncc-random AlongAxis.cpp AttentionEdits.cpp Losses.cpp Main.cpp Pool.cpp
                          RandomGraph.cpp)
nc_use_mlir(ncc-random)
target_link_libraries(ncc-random PRIVATE NcDialect)
add_dependencies(ncc-random ncc)
add_test(NAME random-graphs COMMAND ncc-random 0 60)
add_test(NAME random-graphs-extras COMMAND ncc-random 4096 60)
# A gradient that is zero only up to the rounding of softmax's own rule.
add_test(NAME random-graph-softmax-shift COMMAND ncc-random 1067 1)
# A matmul whose last block has one column, which the other blocks must not read.
add_test(NAME random-graph-last-column COMMAND ncc-random 3309 1)
# A scatter-add of thousands of equal terms into one row.
add_test(NAME random-graph-long-scatter COMMAND ncc-random 3780 1)
# A gradient that is all rounding errors, which the noise misses in a few elements.
add_test(NAME random-graph-equal-keys COMMAND ncc-random 1081 1)
# A function of a row of logits that is both summed and returned.
add_test(NAME random-graph-summed-result COMMAND ncc-random 910201 1)
# The gradient of a sink whose weight is tiny.
add_test(NAME random-graph-small-sink COMMAND ncc-random 900353 1)

add_executable(ncc-random-gpu-schedules GpuSchedules.cpp)
nc_use_mlir(ncc-random-gpu-schedules)
target_link_libraries(ncc-random-gpu-schedules PRIVATE NcCodegen)
