# What ncc-opt shares with ncc: module text, messages and users' rules.
set(text_sources Messages.cpp ModuleText.cpp)
file(GLOB rule_sources CONFIGURE_DEPENDS rules/*.cpp)
add_library(NcToolSupport STATIC ${text_sources} ${rule_sources})
nc_use_mlir(NcToolSupport)
target_link_libraries(NcToolSupport PUBLIC NcPasses NcRuntime)
set_source_files_properties(Doctor.cpp rules/RuleFile.cpp PROPERTIES COMPILE_DEFINITIONS
  "NC_PDLL_PROGRAM=\"${LLVM_TOOLS_BINARY_DIR}/mlir-pdll\";NC_MLIR_INCLUDE_DIR=\"${LLVM_INCLUDE_DIR}\"")
# The programs look for the op definitions in ../share/ncc.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/ncc)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/dialect ${PROJECT_BINARY_DIR}/share/ncc/dialect SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp check/*.cpp page/*.cpp)
list(REMOVE_ITEM sources ${text_sources})
add_library(NcDriver STATIC ${sources})
nc_use_mlir(NcDriver)
target_link_libraries(NcDriver PUBLIC NcToolSupport NcModels NcCodegen)
foreach(file Page.html Page.js)
  file(READ page/${file} content)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tools/${file}.inc
       CONTENT "R\"page(@content@)page\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()

nc_add_subdirectories()

add_executable(ncc-opt main/NccOpt.cpp)
nc_use_mlir(ncc-opt)
target_link_libraries(ncc-opt PRIVATE NcToolSupport)

add_executable(ncc main/Ncc.cpp)
nc_use_mlir(ncc)
target_compile_definitions(ncc PRIVATE NC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ncc PRIVATE NcDriver NcCommands NcInfer NcCompletion CLI11::CLI11)
