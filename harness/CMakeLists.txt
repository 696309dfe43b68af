find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
nc_library(NcHarness USES NcRuntime ${PCRE2_LIBRARY})
