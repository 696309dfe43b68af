find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(ONIGURUMA_LIBRARY onig REQUIRED)
find_library(GMP_LIBRARY gmp REQUIRED)
find_package(ICU REQUIRED uc)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
find_package(utf8cpp REQUIRED)
nc_library(NcHarness USES NcRuntime ${PCRE2_LIBRARY} LibArchive::LibArchive ZLIB::ZLIB
           CLI11::CLI11 PkgConfig::Http)
target_link_libraries(NcHarness PRIVATE utf8cpp ${ONIGURUMA_LIBRARY} ICU::uc ${GMP_LIBRARY})
add_subdirectory(capi)

file(READ data/hf/chat_template.py script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/hf/chat_template.py)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/harness/data/hf/ChatTemplate.inc
     CONTENT "R\"script(@script@)script\"\n" @ONLY)

set(scripts "")
foreach(shell bash fish zsh)
  file(READ commands/completion/ncc.${shell} script)
  string(APPEND scripts "{\"${shell}\", R\"script(${script})script\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS commands/completion/ncc.${shell})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/harness/commands/completion/Scripts.inc
     CONTENT "@scripts@" @ONLY)
