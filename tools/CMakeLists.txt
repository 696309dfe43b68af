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

configure_file(ncc-lit.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ncc-lit @ONLY)

# A pass plugin links its own copy of the dialect. MLIR knows an op by the address of one symbol, so
# those symbols alone must be the program's.
foreach(program ncc ncc-opt)
  target_link_options(${program} PRIVATE
                      "LINKER:--export-dynamic-symbol=_ZN4mlir6detail14TypeIDResolverIN2nc*")
endforeach()
