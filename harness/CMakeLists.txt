find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
nc_library(NcHarness USES NcRuntime ${PCRE2_LIBRARY})
# Only a program that serves links the library.
set_source_files_properties(serve/Http.cpp PROPERTIES COMPILE_OPTIONS "${Httplib_CFLAGS}")
