# libncc-tokenizer.so is private to the Python package, which loads it for ncc.Tokenizer.
add_library(NcTokenizerApi MODULE TokenizerApi.cpp)
target_link_libraries(NcTokenizerApi PRIVATE NcHarness)
set(exports ${PROJECT_SOURCE_DIR}/runtime/capi/Exports.map)
target_link_options(NcTokenizerApi PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
set_target_properties(NcTokenizerApi PROPERTIES OUTPUT_NAME ncc-tokenizer
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports})
add_dependencies(NcCApi NcTokenizerApi)
install(TARGETS NcTokenizerApi DESTINATION lib COMPONENT ncc)
