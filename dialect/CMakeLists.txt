nc_library(NcDialect MLIR)
nc_tablegen(NcDialect Ops.td Dialect.h.inc -gen-dialect-decls -dialect=nc)
nc_tablegen(NcDialect Ops.td Dialect.cpp.inc -gen-dialect-defs -dialect=nc)
nc_tablegen(NcDialect ir/Base.td Enums.h.inc -gen-enum-decls)
nc_tablegen(NcDialect ir/Base.td Enums.cpp.inc -gen-enum-defs)
nc_tablegen(NcDialect ir/Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
nc_tablegen(NcDialect ir/Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)
nc_tablegen(NcDialect Ops.td Ops.h.inc -gen-op-decls)
nc_tablegen(NcDialect Ops.td Ops.cpp.inc -gen-op-defs)
nc_tablegen(NcDialect ir/Decoding.td Decoding.h.inc -gen-op-decls)
nc_tablegen(NcDialect ir/Decoding.td Decoding.cpp.inc -gen-op-defs)
nc_tablegen(NcDialect ir/Schedule.td Schedule.h.inc -gen-attrdef-decls -attrdefs-dialect=nc)
nc_tablegen(NcDialect ir/Schedule.td Schedule.cpp.inc -gen-attrdef-defs -attrdefs-dialect=nc)

# Checks spend their time here, so it is optimized in every preset. The precompiled header may not be.
set_source_files_properties(interpreter/Evaluate.cpp
                            PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
