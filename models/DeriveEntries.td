// The pass that comes before a compile's pipeline, as the model is loaded.
include "mlir/Pass/PassBase.td"

def DeriveEntries : Pass<"nc-derive-entries", "::mlir::ModuleOp"> {
  let summary = "Adds `init`, `loss`, `grad` and `train_step` to a module that has `forward`";
  let description = [{
    Traces whichever are missing around calls of the module's own functions, with the optimizer and
    the hyperparameters that `nc.config` names; [Models](models.md#derived-entries) has the rules.
    A module with a `train_step` stays as it is. Every command does this as it loads a model.
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [
    Option<"optimizer", "optimizer", "std::string", "", "`adamw` or `muon`; by default the config's">];
}
