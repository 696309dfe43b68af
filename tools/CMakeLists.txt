add_executable(ncc Ncc.cpp)
nc_use_mlir(ncc)
target_compile_definitions(ncc PRIVATE NC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ncc PRIVATE NcDriver)

add_executable(ncc-opt NccOpt.cpp)
nc_use_mlir(ncc-opt)
target_link_libraries(ncc-opt PRIVATE NcDriver)

add_executable(ncc-run NccRun.cpp)
target_compile_definitions(ncc-run PRIVATE NC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ncc-run PRIVATE NcHarness)
