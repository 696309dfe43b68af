# libncc.so exports the C API alone.
add_library(NcCApi SHARED Api.cpp BindingExecutor.cpp)
target_link_libraries(NcCApi PRIVATE NcRuntime)
target_compile_definitions(NcCApi PRIVATE NC_VERSION="${PROJECT_VERSION}")
target_link_options(NcCApi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map
                    LINKER:--no-undefined-version LINKER:--as-needed)
set_target_properties(NcCApi PROPERTIES OUTPUT_NAME ncc SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
