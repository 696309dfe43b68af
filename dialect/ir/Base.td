// The dialect, and the types and enums that its ops share.
#ifndef NC_BASE_TD
#define NC_BASE_TD

include "dialect/ir/Interfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Nc_Dialect : Dialect {
  let name = "nc";
  let cppNamespace = "::nc";
  let summary = "Tensor programs with static shapes and value semantics";
  let dependentDialects = ["::mlir::func::FuncDialect"];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = "void addScheduleAttribute();";
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

// `cost` and `flow` have no default, so an op that leaves either out does not compile.
class Nc_Op<string mnemonic, Nc_Cost cost, Nc_AxisFlow flow, list<Trait> traits = [],
            list<Trait> effects = [Pure]>
    : Op<Nc_Dialect, mnemonic, !listconcat(effects, [Nc_WithinLimits, cost.interface,
         DeclareOpInterfaceMethods<Nc_AxisFlowInterface>], traits)> {
  let extraClassDefinition =
      "Cost $cppClass::getCost() { return Cost::" # cost.kind # "; }\n" # flow.definition;
}

class Nc_TensorOf<list<Type> elements> : StaticShapeTensorOf<elements>;
def Nc_Tensor : Nc_TensorOf<[F32, I32, I1]>;
def Nc_Number : Nc_TensorOf<[F32, I32]>;
def Nc_Float : Nc_TensorOf<[F32]>;
def Nc_Int : Nc_TensorOf<[I32]>;
def Nc_Bool : Nc_TensorOf<[I1]>;
def Nc_IntScalar : 0DTensorOf<[I32]>;
def Nc_Ticket : 0DTensorOf<[I1]>;
def Nc_Part : Nc_TensorOf<[F32, BF16, I32, I1]>;
def Nc_Stored : Nc_TensorOf<[F32, BF16, F8E4M3FN, F8E5M2, I32, I1]>;

// A signed accessor spares a cast at each use of an axis or a size.
def Nc_Index : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

class Nc_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> { let cppNamespace = "::nc"; }

def Nc_Predicate : Nc_Enum<"Predicate", "comparison", [
  I32EnumAttrCase<"Eq", 0, "eq">, I32EnumAttrCase<"Ne", 1, "ne">, I32EnumAttrCase<"Lt", 2, "lt">,
  I32EnumAttrCase<"Le", 3, "le">, I32EnumAttrCase<"Gt", 4, "gt">, I32EnumAttrCase<"Ge", 5, "ge">]>;

def Nc_Reduction : Nc_Enum<"Reduction", "reduction", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">]>;

def Nc_Precision : Nc_Enum<"Precision", "type that a matmul rounds its operands to", [
  I32EnumAttrCase<"F32", 0, "f32">, I32EnumAttrCase<"BF16", 1, "bf16">]>;
defvar Nc_Reads = DefaultValuedAttr<Nc_Precision, "::nc::Precision::F32">;

def Nc_MatmulSide : Nc_Enum<"MatmulSide", "operand of a matmul", [
  I32EnumAttrCase<"Lhs", 0, "lhs">, I32EnumAttrCase<"Rhs", 1, "rhs">]>;

def Nc_Norm : Nc_Enum<"Norm", "norm over the last axis", [
  I32EnumAttrCase<"Rms", 0, "rms">, I32EnumAttrCase<"L2", 1, "l2">]>;

def Nc_Exchange : Nc_Enum<"Exchange", "exchange among ranks", [
  I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
  I32EnumAttrCase<"ReduceScatter", 1, "reduce_scatter">,
  I32EnumAttrCase<"AllGather", 2, "all_gather">]>;

#endif
