// What passes and back ends ask of an op. Traits.h says what each answer means.
#ifndef NC_INTERFACES_TD
#define NC_INTERFACES_TD

include "mlir/IR/OpBase.td"

//===--- Traits ---===//

class Nc_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::nc"; }
def Nc_Pointwise : Nc_Trait<"Pointwise">;
def Nc_Composite : Nc_Trait<"Composite">;
def Nc_Anchor : Nc_Trait<"Anchor">;
def Nc_InPlace : Nc_Trait<"InPlace">;
def Nc_MovesElements : Nc_Trait<"MovesElements">;
def Nc_Injective : Nc_Trait<"Injective">;
def Nc_Permutation : Nc_Trait<"Permutation">;
def Nc_WithinLimits : Nc_Trait<"WithinLimits">;

//===--- Views ---===//

def Nc_ViewInterface : OpInterface<"ViewInterface"> {
  let cppNamespace = "::nc";
  let description = "Moves the elements of its one operand and adds none: only a map of indices.";
  let methods = [InterfaceMethod<"That map.", "::nc::StridedView", "getStridedView">];
}
// The op defines `getStridedView` in Views.cpp.
def Nc_View : DeclareOpInterfaceMethods<Nc_ViewInterface>;

//===--- Cost ---===//

def Nc_CostInterface : OpInterface<"CostInterface"> {
  let cppNamespace = "::nc";
  let methods = [
    InterfaceMethod<"What one element of the result costs.", "::nc::Cost", "getCost">,
    InterfaceMethod<"Multiplies and adds of matrix products, without recomputed or hidden scores.",
                    "int64_t", "getFlops", (ins), "", "return 0;">];
}

// `own` names the methods that the op defines in Cost.cpp.
class Nc_Cost<string name, list<string> own = []> {
  string kind = name;
  Trait interface = DeclareOpInterfaceMethods<Nc_CostInterface, own>;
}
def Nc_Free : Nc_Cost<"Free">;
def Nc_Cheap : Nc_Cost<"Cheap">;
def Nc_Moderate : Nc_Cost<"Moderate">;
def Nc_Expensive : Nc_Cost<"Expensive">;
def Nc_Aggregate : Nc_Cost<"Aggregate">;
def Nc_Products : Nc_Cost<"Products", ["getFlops"]>;

//===--- How an axis flows ---===//

def Nc_AxisFlowInterface : OpInterface<"AxisFlowInterface"> {
  let cppNamespace = "::nc";
  let methods = [
    InterfaceMethod<[{
      Visits each way to cut the op into independent parts along an axis of `length` positions,
      the preferred one first. A tensor's axis may hold a run of elements for each position.
    }], "void", "forEachCut", (ins "int64_t":$length, "::nc::CutVisitor":$visit)>];
}

class Nc_AxisFlow<code body> {
  code definition = "void $cppClass::forEachCut(int64_t, CutVisitor visit) {" # body # "}";
}
// Operands and result share their axes, and only `axis` mixes positions.
class Nc_AllBut<code axis> : Nc_AxisFlow<"cutSharedAxes(*this, " # axis # ", visit);">;
def Nc_EveryAxis : Nc_AllBut<"NoAxis">;
def Nc_AllButItsAxis : Nc_AllBut<"getAxis()">;
def Nc_AllButLastAxis : Nc_AllBut<"rankOf(getResult()) - 1">;
// The op cannot be cut.
def Nc_NoAxis : Nc_AxisFlow<"">;
// The op defines `forEachCut` in AxisFlow.cpp.
def Nc_OwnFlow : Nc_AxisFlow<""> { let definition = ""; }

#endif
