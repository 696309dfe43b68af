// The closed set of ops that the tracer emits and that every composite decomposes into.
#ifndef NC_PRIMITIVES_TD
#define NC_PRIMITIVES_TD

include "dialect/ir/Base.td"

//===--- Sources ---===//

def Nc_ConstantOp : Nc_Op<"constant", Nc_Free, Nc_OwnFlow,
                          [ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor of given values";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Nc_IotaOp : Nc_Op<"iota", Nc_Free, Nc_AllButItsAxis> {
  let summary = "Each element's position along one axis";
  let arguments = (ins Nc_Index:$axis);
  let results = (outs Nc_Number:$result);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Nc_RandomOp : Nc_Op<"random", Nc_Expensive, Nc_NoAxis> {
  let summary = "Counter-based uniform numbers in (0, 1)";
  let description = [{
    Element `i`, in row-major order, is `((h >> 9) + 0.5) / 2^23`, where
    `h = mix(mix(i + key) ^ key)` and `key = mix(mix(seed) + stream)`, all in 32 bits. `mix(x)` is
    `x ^= x >> 16; x *= 0x7feb352d; x ^= x >> 15; x *= 0x846ca68b; x ^= x >> 16`.
    Every target gives the same bits.
  }];
  let arguments = (ins Nc_IntScalar:$seed, Nc_IntScalar:$stream);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$seed `,` $stream attr-dict `:` type($seed) `,` type($stream) `->` type($result)";
}

//===--- Pointwise maths: operands and result have one shape ---===//

class Nc_UnaryOp<string mnemonic, Type type, Nc_Cost cost, string text>
    : Nc_Op<mnemonic, cost, Nc_EveryAxis, [Nc_Pointwise, SameOperandsAndResultType]> {
  let summary = text;
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Nc_BinaryOp<string mnemonic, Type type, Nc_Cost cost, string text, list<Trait> traits = []>
    : Nc_Op<mnemonic, cost, Nc_EveryAxis,
            !listconcat([Nc_Pointwise, SameOperandsAndResultType], traits)> {
  let summary = text;
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

def Nc_NegOp : Nc_UnaryOp<"neg", Nc_Number, Nc_Cheap, "Negation">;
def Nc_AbsOp : Nc_UnaryOp<"abs", Nc_Number, Nc_Cheap, "Absolute value">;
def Nc_ExpOp : Nc_UnaryOp<"exp", Nc_Float, Nc_Expensive, "e to the power of x">;
def Nc_LogOp : Nc_UnaryOp<"log", Nc_Float, Nc_Expensive, "Natural logarithm">;
def Nc_TanhOp : Nc_UnaryOp<"tanh", Nc_Float, Nc_Expensive, "Hyperbolic tangent">;
def Nc_SigmoidOp : Nc_UnaryOp<"sigmoid", Nc_Float, Nc_Expensive, "1 / (1 + exp(-x))">;
def Nc_ErfOp : Nc_UnaryOp<"erf", Nc_Float, Nc_Expensive, "The error function">;
def Nc_SqrtOp : Nc_UnaryOp<"sqrt", Nc_Float, Nc_Moderate, "Square root">;
def Nc_RsqrtOp : Nc_UnaryOp<"rsqrt", Nc_Float, Nc_Moderate, "1 / sqrt(x)">;
def Nc_SinOp : Nc_UnaryOp<"sin", Nc_Float, Nc_Expensive, "Sine">;
def Nc_CosOp : Nc_UnaryOp<"cos", Nc_Float, Nc_Expensive, "Cosine">;
def Nc_FloorOp : Nc_UnaryOp<"floor", Nc_Float, Nc_Moderate, "Rounds down">;
def Nc_RoundOp : Nc_UnaryOp<"round", Nc_Float, Nc_Moderate,
    "Rounds to the nearest integer, ties to even">;
def Nc_NotOp : Nc_UnaryOp<"not", Nc_Bool, Nc_Moderate, "Logical not">;
def Nc_StopGradientOp : Nc_UnaryOp<"stop_gradient", Nc_Float, Nc_Moderate,
    "The identity, with a gradient of zero">;

def Nc_AddOp : Nc_BinaryOp<"add", Nc_Number, Nc_Cheap, "Sum; integers wrap", [Commutative]>;
def Nc_SubOp : Nc_BinaryOp<"sub", Nc_Number, Nc_Cheap, "Difference; integers wrap">;
def Nc_MulOp : Nc_BinaryOp<"mul", Nc_Number, Nc_Cheap, "Product; integers wrap", [Commutative]>;
def Nc_DivOp : Nc_BinaryOp<"div", Nc_Number, Nc_Moderate,
    "Quotient; integers round toward zero and wrap, and give 0 for a divisor of 0">;
def Nc_MaxOp : Nc_BinaryOp<"max", Nc_Number, Nc_Cheap,
    "The larger operand, or NaN if either is; a tie sends the gradient to `rhs`">;
def Nc_MinOp : Nc_BinaryOp<"min", Nc_Number, Nc_Cheap,
    "The smaller operand, or NaN if either is; a tie sends the gradient to `rhs`">;
def Nc_PowOp : Nc_BinaryOp<"pow", Nc_Float, Nc_Expensive, "`lhs` to the power of `rhs`">;
def Nc_AndOp : Nc_BinaryOp<"and", Nc_Bool, Nc_Moderate, "Logical and", [Commutative]>;
def Nc_OrOp : Nc_BinaryOp<"or", Nc_Bool, Nc_Moderate, "Logical or", [Commutative]>;

class Nc_IsMaskOf<string value, string mask> : TypesMatchWith<
    mask # " is a mask of the shape of " # value, value, mask,
    "::llvm::cast<::mlir::ShapedType>($_self).clone(::mlir::IntegerType::get($_ctxt, 1))">;

def Nc_CompareOp : Nc_Op<"compare", Nc_Cheap, Nc_EveryAxis, [
    Nc_Pointwise, AllTypesMatch<["lhs", "rhs"]>, Nc_IsMaskOf<"lhs", "result">]> {
  let summary = "Comparison; only `ne` holds for a NaN";
  let arguments = (ins Nc_Predicate:$predicate, Nc_Number:$lhs, Nc_Number:$rhs);
  let results = (outs Nc_Bool:$result);
  let assemblyFormat = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Nc_SelectOp : Nc_Op<"select", Nc_Cheap, Nc_EveryAxis, [
    Nc_Pointwise, AllTypesMatch<["onTrue", "onFalse", "result"]>,
    Nc_IsMaskOf<"result", "condition">]> {
  let summary = "Picks each element from one of two tensors";
  let arguments = (ins Nc_Bool:$condition, Nc_Tensor:$onTrue, Nc_Tensor:$onFalse);
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = "$condition `,` $onTrue `,` $onFalse attr-dict `:` type($result)";
}

def Nc_ConvertOp : Nc_Op<"convert", Nc_Cheap, Nc_EveryAxis,
                         [Nc_Pointwise, SameOperandsAndResultShape]> {
  let summary = "Changes the element type";
  let description = [{
    f32 to i32 rounds toward zero, saturates, and gives 0 for a NaN. Anything but zero is true.
    bf16 is only for storing: it converts from f32, to the nearest even, and back.
  }];
  let arguments = (ins Nc_Stored:$input);
  let results = (outs Nc_Stored:$result);
  let hasVerifier = 1;
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

//===--- Moving elements ---===//

class Nc_MoveOp<string mnemonic, Nc_AxisFlow flow, list<Trait> traits, string syntax>
    : Nc_Op<mnemonic, Nc_Free, flow,
            !listconcat([Nc_MovesElements, AllElementTypesMatch<["input", "result"]>], traits)> {
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = "$input " # syntax # " attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_BroadcastOp : Nc_MoveOp<"broadcast", Nc_OwnFlow, [Nc_View], "`axes` $axes"> {
  let summary = "Repeats a tensor along new axes and axes of size 1";
  let description = [{ Input axis `i` becomes result axis `axes[i]`. `axes` is increasing. }];
  let arguments = (ins Nc_Tensor:$input, DenseI64ArrayAttr:$axes);
}

def Nc_ReshapeOp : Nc_MoveOp<"reshape", Nc_OwnFlow, [Nc_View, Nc_Injective, Nc_Permutation], ""> {
  let summary = "The same elements in row-major order, under another shape";
  let arguments = (ins Nc_Tensor:$input);
}

def Nc_TransposeOp : Nc_MoveOp<"transpose", Nc_OwnFlow, [Nc_View, Nc_Injective, Nc_Permutation],
                               "`order` $order"> {
  let summary = "Permutes axes: result axis `i` is input axis `order[i]`";
  let arguments = (ins Nc_Tensor:$input, DenseI64ArrayAttr:$order);
}

def Nc_SliceOp : Nc_MoveOp<"slice", Nc_AllButItsAxis, [Nc_View, Nc_Injective],
                           "`axis` $axis `from` $start"> {
  let summary = "A range of one axis, as long as the result's type says";
  let arguments = (ins Nc_Part:$input, Nc_Index:$axis, Nc_Index:$start);
  let results = (outs Nc_Part:$result);
}

def Nc_PadOp : Nc_MoveOp<"pad", Nc_AllButItsAxis, [Nc_Injective], "`axis` $axis `from` $start"> {
  let summary = "Places a tensor among zeros, from `start` on along one axis";
  let arguments = (ins Nc_Tensor:$input, Nc_Index:$axis, Nc_Index:$start);
}

def Nc_ConcatOp : Nc_Op<"concat", Nc_Moderate, Nc_AllButItsAxis,
                        [Nc_MovesElements, Nc_Injective, SameOperandsAndResultElementType]> {
  let summary = "Joins tensors along one axis";
  let arguments = (ins Variadic<Nc_Part>:$inputs, Nc_Index:$axis);
  let results = (outs Nc_Part:$result);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` type($inputs) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_DynamicSliceOp : Nc_Op<"dynamic_slice", Nc_Moderate, Nc_AllButItsAxis,
                              [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "A slice from a run-time offset, clamped so that it fits";
  let arguments = (ins Nc_Tensor:$input, Nc_IntScalar:$start, Nc_Index:$axis);
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis `from` $start attr-dict `:` type($input) `,` type($start) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Nc_UpdateOp : Nc_Op<"update", Nc_Moderate, Nc_AllButItsAxis, [
    AllTypesMatch<["input", "result"]>, AllElementTypesMatch<["input", "part"]>]> {
  let summary = "Overwrites a slice at a run-time offset, clamped so that it fits";
  let arguments = (ins Nc_Tensor:$input, Nc_Tensor:$part, Nc_IntScalar:$start, Nc_Index:$axis);
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $part `axis` $axis `from` $start attr-dict `:` type($input) `,` type($part) `,`
    type($start)
  }];
  let hasVerifier = 1;
}

def Nc_GatherOp : Nc_Op<"gather", Nc_Moderate, Nc_OwnFlow,
                        [AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Looks up rows: `result[i..., j...] = table[ids[i...], j...]`";
  let description = [{ An id outside the table is clamped into it. }];
  let arguments = (ins Nc_Number:$table, Nc_Int:$ids);
  let results = (outs Nc_Number:$result);
  let assemblyFormat = "$table `,` $ids attr-dict `:` type($table) `,` type($ids) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_ScatterAddOp : Nc_Op<"scatter_add", Nc_Aggregate, Nc_OwnFlow,
                            [Nc_Anchor, Nc_InPlace, AllTypesMatch<["table", "result"]>]> {
  let summary = "Adds rows into a table: `result[ids[i...], j...] += rows[i..., j...]`";
  let description = [{ Ids are clamped as in `nc.gather`. Rows are added in order. }];
  let arguments = (ins Nc_Float:$table, Nc_Int:$ids, Nc_Float:$rows);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$table `,` $ids `,` $rows attr-dict `:` type($table) `,` type($ids) `,` type($rows)";
  let hasVerifier = 1;
}

def Nc_TakeOp : Nc_Op<"take", Nc_Moderate, Nc_OwnFlow,
                      [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Picks along one axis: `result[i..., k, j...] = input[i..., indices[i..., k, j...], j...]`";
  let description = [{
    `indices` has the sizes of `input` on all other axes. An index outside the axis is clamped
    into it.
  }];
  let arguments = (ins Nc_Tensor:$input, Nc_Int:$indices, Nc_Index:$axis);
  let results = (outs Nc_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $indices `axis` $axis attr-dict `:` type($input) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Nc_ScatterOp : Nc_Op<"scatter", Nc_Aggregate, Nc_OwnFlow, [
    Nc_Anchor, Nc_InPlace, AllTypesMatch<["input", "result"]>,
    AllElementTypesMatch<["input", "updates"]>]> {
  let summary = "Adds along one axis: `result[i..., indices[i..., k, j...], j...] += updates[i..., k, j...]`";
  let description = [{ Indices are as in `nc.take`. Updates are added in order. }];
  let arguments = (ins Nc_Number:$input, Nc_Int:$indices, Nc_Number:$updates, Nc_Index:$axis);
  let results = (outs Nc_Number:$result);
  let assemblyFormat = [{
    $input `,` $indices `,` $updates `axis` $axis attr-dict `:` type($input) `,` type($indices) `,`
    type($updates)
  }];
  let hasVerifier = 1;
}

def Nc_TopkOp : Nc_Op<"topk", Nc_Aggregate, Nc_AllButLastAxis, [Nc_Anchor]> {
  let summary = "The positions of the largest elements along the last axis, largest first";
  let description = [{
    The result's type says how many: one for an argmax, and all for a sort. A NaN counts as larger
    than any number, and of equal elements the earlier comes first. `nc.take` gives their values.
  }];
  let arguments = (ins Nc_Number:$input);
  let results = (outs Nc_Int:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

//===--- Sums ---===//

def Nc_ReduceOp : Nc_Op<"reduce", Nc_Aggregate, Nc_OwnFlow,
                        [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "The sum or maximum over some axes, which the result lacks";
  let description = [{ `axes` is increasing. Equal maxima share the gradient evenly. }];
  let arguments = (ins Nc_Reduction:$kind, Nc_Number:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Nc_Number:$result);
  let assemblyFormat = "$kind $input `axes` $axes attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_MatmulOp : Nc_Op<"matmul", Nc_Products, Nc_OwnFlow, [Nc_Anchor]> {
  let summary = "`[batch..., rows..., k]` times `[batch..., k, n]`";
  let description = [{
    All but the last two axes of `rhs` are batch axes. `lhs` has one or more row axes. With
    `reads bf16` both operands are rounded to that type first; sums are always f32.
    `sparse lhs` or `sparse rhs` is a hint that half of that operand or more is likely to be zero.
    It changes the speed, and not the meaning.
  }];
  let arguments = (ins Nc_Float:$lhs, Nc_Float:$rhs, Nc_Reads:$reads,
                       OptionalAttr<Nc_MatmulSide>:$sparse);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`reads` $reads^)? (`sparse` $sparse^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif
