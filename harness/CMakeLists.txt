nc_library(NcHarness USES NcRuntime)
