# libncc-harness.so is private to the Python package, which loads it to tokenize and to generate.
add_library(NcHarnessApi MODULE DecoderApi.cpp TokenizerApi.cpp)
target_link_libraries(NcHarnessApi PRIVATE NcHarness)
set(exports ${PROJECT_SOURCE_DIR}/runtime/capi/Exports.map)
target_link_options(NcHarnessApi PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
set_target_properties(NcHarnessApi PROPERTIES OUTPUT_NAME ncc-harness
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports})
add_dependencies(NcCApi NcHarnessApi)
install(TARGETS NcHarnessApi DESTINATION lib COMPONENT ncc)
