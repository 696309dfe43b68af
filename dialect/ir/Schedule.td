// How a kernel's work is cut up.
#ifndef NC_SCHEDULE_TD
#define NC_SCHEDULE_TD

include "dialect/ir/Base.td"
include "mlir/IR/AttrTypeBase.td"

def Nc_ScheduleAttr : AttrDef<Nc_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "The algorithm of a kernel, and its tiles, splits and stages";
  let description = [{
    `#nc.schedule<matmul, block_rows = 96, direct = true>` has a kind, and then settings that are
    integers or words. The back end says which kinds and settings there are.
  }];
  let parameters = (ins "::mlir::StringAttr":$kind,
                        ArrayRefParameter<"::mlir::NamedAttribute">:$settings);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// An IntegerAttr, a StringAttr, or null.
    ::mlir::Attribute lookup(::llvm::StringRef key) const;
  }];
}

#endif
