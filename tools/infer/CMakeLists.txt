file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(NcInfer STATIC ${sources})
nc_use_mlir(NcInfer)
target_link_libraries(NcInfer PUBLIC NcDriver NcCommands PkgConfig::Httplib)
