find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
nc_library(NcHarness USES NcRuntime ${PCRE2_LIBRARY} LibArchive::LibArchive ZLIB::ZLIB)
# Only a program that serves links the library.
set_source_files_properties(serve/Http.cpp PROPERTIES COMPILE_OPTIONS "${Httplib_CFLAGS}")
