file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(NcInfer STATIC ${sources})
nc_use_mlir(NcInfer)
# Only a program that serves links the HTTP library.
target_link_libraries(NcInfer PUBLIC NcDriver NcCommands PkgConfig::Http)
