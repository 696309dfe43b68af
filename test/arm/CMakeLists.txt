# Cross-compiles the runtime, so that lit/codegen/cpu/neon.test can run NEON code under qemu-user.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
set(cross ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu -std=c++20)
get_target_property(sources NcRuntime SOURCES)
list(FILTER sources INCLUDE REGEX "/runtime/([a-z]+/)?[A-Za-z]+\\.cpp$")
foreach(source ${sources} ${CMAKE_CURRENT_SOURCE_DIR}/Main.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_custom_command(
    OUTPUT ${name}.o DEPENDS ${source} DEPFILE ${name}.d
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${cross} -ffunction-sections -DFMT_HEADER_ONLY
            -I ${PROJECT_SOURCE_DIR} -MD -MF ${name}.d -c ${source} -o ${name}.o)
  list(APPEND objects ${name}.o)
endforeach()
add_custom_command(OUTPUT run-arm DEPENDS ${objects}
                   COMMAND ${cross} -fuse-ld=lld -Wl,--gc-sections ${objects} -o run-arm)
add_custom_target(NcArmRuntime ALL DEPENDS run-arm)
