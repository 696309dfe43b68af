nc_library(NcDriver MLIR USES NcModels NcCodegen NcHarness)
set_source_files_properties(commands/Doctor.cpp rules/RuleFile.cpp PROPERTIES COMPILE_DEFINITIONS
  "NC_PDLL_PROGRAM=\"${LLVM_TOOLS_BINARY_DIR}/mlir-pdll\";NC_MLIR_INCLUDE_DIR=\"${LLVM_INCLUDE_DIR}\"")
# The programs look for the op definitions in ../share/ncc.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/ncc)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/dialect ${PROJECT_BINARY_DIR}/share/ncc/dialect SYMBOLIC)

foreach(file Page.html Page.js)
  file(READ page/${file} content)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/driver/page/${file}.inc
       CONTENT "R\"page(@content@)page\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()
