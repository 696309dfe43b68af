add_library(NcCompletion STATIC Completion.cpp)
target_link_libraries(NcCompletion PUBLIC CLI11::CLI11)

set(scripts "")
foreach(shell bash fish zsh)
  file(READ ncc.${shell} script)
  string(APPEND scripts "{\"${shell}\", R\"script(${script})script\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ncc.${shell})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tools/completion/Scripts.inc
     CONTENT "@scripts@" @ONLY)
