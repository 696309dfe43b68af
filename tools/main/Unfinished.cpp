// Lets ncc link while parts of the pipeline are missing. A real definition replaces each of these.
#include "codegen/Compile.h"
#include "dialect/Attributes.h"
#include "dialect/Verify.h"
#include "passes/GraphPipeline.h"
#include "passes/KernelPipeline.h"
#include "runtime/Error.h"

using namespace mlir;

namespace nc {

[[noreturn]] static void missing() { throw Error("this part of the compiler is not built yet"); }

[[gnu::weak]] void addRaisePipeline(PassManager &, const GraphPipelineOptions &) { missing(); }
[[gnu::weak]] void addGradientPipeline(PassManager &, const GraphPipelineOptions &) { missing(); }
[[gnu::weak]] void addReferencePipeline(PassManager &, const GraphPipelineOptions &) { missing(); }
[[gnu::weak]] void addKernelPipeline(PassManager &, const KernelPipelineOptions &) {}
[[gnu::weak]] ArrayRef<StringLiteral> graphRuleNames() { return {}; }
[[gnu::weak]] ArrayRef<StringLiteral> kernelRuleNames() { return {}; }
[[gnu::weak]] FailureOr<Artifact> compileForCpu(ModuleOp, const cpu::Target &) { missing(); }
[[gnu::weak]] FailureOr<std::string> printCpuCode(ArrayRef<func::FuncOp>, const cpu::Target &,
                                                  CodeText) {
  missing();
}
[[gnu::weak]] llvm::Expected<cpu::Target> cpu::Target::create(StringRef, int64_t) {
  return Target();
}

[[gnu::weak]] Entry signatureOf(func::FuncOp function) {
  auto describe = [](std::string name, Type type) {
    auto tensor = cast<RankedTensorType>(type);
    Type element = tensor.getElementType();
    return TensorInfo{std::move(name),
                      element.isF32()        ? ElementType::F32
                      : element.isInteger(1) ? ElementType::Bool
                                             : ElementType::I32,
                      tensor.getShape().vec()};
  };
  Entry entry{function.getName().str()};
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    TensorInfo &info = entry.arguments.emplace_back(describe(argumentName(function, i), type));
    if (auto role = function.getArgAttrOfType<StringAttr>(i, attr::Role))
      info.role = role == "parameter"        ? Role::Parameter
                  : role == "state"          ? Role::State
                  : role == "hyperparameter" ? Role::Hyperparameter
                                             : Role::Input;
    if (info.role == Role::State)
      info.defaultValue = 0;
    if (auto value = function.getArgAttrOfType<FloatAttr>(i, attr::Default))
      info.defaultValue = value.getValueAsDouble();
    if (auto value = function.getArgAttrOfType<IntegerAttr>(i, attr::Default))
      info.defaultValue = value.getValue().roundToDouble(!value.getType().isInteger(1));
    if (auto range = function.getArgAttrOfType<DenseI64ArrayAttr>(i, attr::Range))
      info.range = {range[0], range[1]};
  }
  for (auto [i, type] : llvm::enumerate(function.getResultTypes())) {
    TensorInfo &info = entry.results.emplace_back(describe(resultName(function, i), type));
    for (auto [j, argument] : llvm::enumerate(entry.arguments)) {
      if (argument.name == info.name &&
          (argument.role == Role::Parameter || argument.role == Role::State)) {
        info.replaces = j;
        info.role = argument.role;
      }
    }
  }
  return entry;
}

} // namespace nc
