find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
nc_library(NcCodegen MLIR USES NcPasses NcRuntime ${LLD_ELF} ${LLD_COMMON} z zstd)
nc_tablegen(NcCodegen SchedulePass.td SchedulePass.h.inc -gen-pass-decls -name NcCodegen)
