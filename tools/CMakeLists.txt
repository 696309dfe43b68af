add_executable(ncc-opt main/NccOpt.cpp)
nc_use_mlir(ncc-opt)
target_link_libraries(ncc-opt PRIVATE NcPasses)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(NcDriver STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp)
nc_use_mlir(NcDriver)
target_link_libraries(NcDriver PUBLIC NcModels NcPasses NcCodegen NcRuntime)

nc_add_subdirectories()
