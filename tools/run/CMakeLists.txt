file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/Main\\.cpp$")
add_library(NcCommands STATIC ${sources})
target_link_libraries(NcCommands PUBLIC NcHarness CLI11::CLI11)

add_executable(ncc-run Main.cpp)
target_link_libraries(ncc-run PRIVATE NcCommands NcCompletion)
target_compile_definitions(ncc-run PRIVATE NC_VERSION="${PROJECT_VERSION}")
