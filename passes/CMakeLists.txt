nc_library(NcPasses MLIR USES NcDialect)
nc_tablegen(NcPasses Passes.td Passes.h.inc -gen-pass-decls -name Nc)
nc_tablegen(NcPasses decode/DecodePasses.td DecodePasses.h.inc -gen-pass-decls -name NcDecode)
