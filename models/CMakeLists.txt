nc_library(NcModels MLIR USES NcFrontend)
nc_tablegen(NcModels DeriveEntries.td DeriveEntries.h.inc -gen-pass-decls -name NcModels)
