// The pass that ends each back end's pipeline.
include "mlir/Pass/PassBase.td"

def ScheduleKernels : Pass<"nc-schedule", "::mlir::ModuleOp"> {
  let summary = "Writes a whole and valid schedule on every kernel";
  let description = [{
    Runs after `nc-plan`, since a [schedule](schedules.md) depends on how its kernel is launched.
    Settings that a kernel has already are kept, and the cost model picks the others. One that is
    not valid gets an error with the rule. `remarks` says why each schedule was chosen.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "`cpu` or `cuda`">,
    Option<"arch", "arch", "std::string", "", "As `--arch`; by default this machine's">,
    Option<"threads", "threads", "int64_t", "1", "The CPU threads to divide work for">,
    Option<"remarks", "remarks", "bool", "false", "Say why each schedule was chosen">];
}
