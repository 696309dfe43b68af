nc_library(NcPasses MLIR USES NcDialect)
nc_tablegen(NcPasses Passes.td Passes.h.inc -gen-pass-decls -name Nc)
