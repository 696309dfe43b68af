add_executable(ncc-random Main.cpp Pool.cpp RandomGraph.cpp)
nc_use_mlir(ncc-random)
target_link_libraries(ncc-random PRIVATE NcDialect)
