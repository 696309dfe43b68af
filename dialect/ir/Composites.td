// Ops that the raise pass finds in primitives. Each is defined by its decomposition.
#ifndef NC_COMPOSITES_TD
#define NC_COMPOSITES_TD

include "dialect/ir/Base.td"

class Nc_CompositeOp<string mnemonic, Nc_Cost cost, Nc_AxisFlow flow, list<Trait> traits>
    : Nc_Op<mnemonic, cost, flow, !listconcat([Nc_Composite], traits)> {
  let hasVerifier = 1;
}

class Nc_RowOp<string mnemonic, Nc_Cost cost, Nc_AxisFlow flow, string syntax>
    : Nc_CompositeOp<mnemonic, cost, flow, [SameOperandsAndResultType]> {
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input " # syntax # " attr-dict `:` type($result)";
}

def Nc_RmsNormOp : Nc_RowOp<"rms_norm", Nc_Aggregate, Nc_AllButLastAxis, "`eps` $eps"> {
  let summary = "`x * rsqrt(mean(x * x) + eps)` over the last axis";
  let arguments = (ins Nc_Float:$input, F32Attr:$eps);
}

def Nc_L2NormOp : Nc_RowOp<"l2_norm", Nc_Aggregate, Nc_AllButLastAxis, "`eps` $eps"> {
  let summary = "`x / (sqrt(sum(x * x)) + eps)` over the last axis";
  let arguments = (ins Nc_Float:$input, F32Attr:$eps);
}

def Nc_LayerNormOp : Nc_RowOp<"layer_norm", Nc_Aggregate, Nc_AllButLastAxis, "`eps` $eps"> {
  let summary = "`nc.rms_norm` of `x - mean(x)` over the last axis, with no gain or bias";
  let arguments = (ins Nc_Float:$input, F32Attr:$eps);
}

def Nc_SoftcapOp : Nc_RowOp<"softcap", Nc_Expensive, Nc_EveryAxis, "`cap` $cap"> {
  let summary = "`cap * tanh(x / cap)`";
  let arguments = (ins Nc_Float:$input, F32Attr:$cap);
}

def Nc_SoftmaxOp : Nc_RowOp<"softmax", Nc_Aggregate, Nc_AllButLastAxis, ""> {
  let summary = "`exp(x) / sum(exp(x))` over the last axis, without overflow";
  let arguments = (ins Nc_Float:$input);
}

def Nc_ShiftOp : Nc_RowOp<"shift", Nc_Moderate, Nc_AllButItsAxis, "`axis` $axis"> {
  let summary = "The previous element along one axis, and zero for the first";
  let arguments = (ins Nc_Float:$input, Nc_Index:$axis);
}

def Nc_CumsumOp
    : Nc_CompositeOp<"cumsum", Nc_Aggregate, Nc_AllButItsAxis, [SameOperandsAndResultType]> {
  let summary = "Each element plus all before it along one axis, or with `reverse` all after it";
  let description = [{
    Terms are added in a tree of blocks of 16, so rounding errors do not grow with the length.
    Integers wrap.
  }];
  let arguments = (ins Nc_Number:$input, Nc_Index:$axis, UnitAttr:$reverse);
  let results = (outs Nc_Number:$result);
  let assemblyFormat = "$input `axis` $axis (`reverse` $reverse^)? attr-dict `:` type($result)";
}

def Nc_RopeOp : Nc_CompositeOp<"rope", Nc_Moderate, Nc_OwnFlow, [
    AllTypesMatch<["input", "result"]>, AllTypesMatch<["cos", "sin"]>]> {
  let summary = "Rotary position embedding";
  let description = [{
    `input` is `[batch, time, head, 2 * half]`, and the tables are `[time, half]`. With `low` and
    `high` the halves of a head, the result is `[low * cos - high * sin, low * sin + high * cos]`.
  }];
  let arguments = (ins Nc_Float:$input, Nc_Float:$cos, Nc_Float:$sin);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input `,` $cos `,` $sin attr-dict `:` type($input) `,` type($cos)";
}

#endif
