nc_library(NcModels MLIR USES NcFrontend)
