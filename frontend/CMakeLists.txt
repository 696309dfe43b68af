nc_library(NcFrontend MLIR USES NcDialect)
