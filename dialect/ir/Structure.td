// Gradients, loops and launches, and the ops that only passes introduce.
#ifndef NC_STRUCTURE_TD
#define NC_STRUCTURE_TD

include "dialect/ir/Base.td"

def Nc_YieldOp : Nc_Op<"yield", Nc_Moderate, Nc_NoAxis, [Terminator]> {
  let summary = "Gives a region's results";
  let arguments = (ins Variadic<Nc_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 1;
}

def Nc_GradOp : Nc_Op<"grad", Nc_Aggregate, Nc_NoAxis,
                      [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a function and differentiates its first result";
  let description = [{
    That result is an f32 of rank 0. The op gives all of the function's results, and then one
    gradient for each argument that `wrt` numbers.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Nc_Tensor>:$inputs,
                       DenseI64ArrayAttr:$wrt);
  let results = (outs Variadic<Nc_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee `(` $inputs `)` `wrt` $wrt attr-dict `:` functional-type($inputs, $outputs)
  }];
}

def Nc_TableOp : Nc_Op<"table", Nc_Moderate, Nc_NoAxis, [IsolatedFromAbove]> {
  let summary = "A constant that the compiler works out in f64 and rounds once";
  let description = [{ In f32, RoPE's angles would lose a digit for each tenfold length. }];
  let results = (outs Nc_Float:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict `:` type($result) $body";
  let hasVerifier = 1;
}

def Nc_LoopOp : Nc_Op<"loop", Nc_Aggregate, Nc_NoAxis> {
  let summary = "Runs its body on equal slices of the first axis of its operands";
  let description = [{
    The first `sums` results are f32 totals, and the others join what each trip yields along the
    first axis. The body's arguments are one slice of each operand and then the running totals,
    which start at zero. The body may only add to a total. It may use values from outside.

    The trips are dealt in equal runs to `teams` groups of threads that work side by side, each
    with totals of its own, which are added in order at the end.
  }];
  let arguments = (ins Variadic<Nc_Tensor>:$inputs, Nc_Index:$trips, Nc_Index:$teams,
                       Nc_Index:$sums);
  let results = (outs Variadic<Nc_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `trips` $trips `teams` $teams `sums` $sums attr-dict `:`
    functional-type($inputs, $outputs) $body
  }];
  let hasVerifier = 1;
}

def Nc_PartialSumOp : Nc_Op<"partial_sum", Nc_Aggregate, Nc_NoAxis> {
  let summary = "Sums each run of `block` rows; the last run may be shorter";
  let description = [{
    `[rows, columns]` gives `[ceil(rows / block), columns]`. It lets a kernel that works row by row
    also sum its columns, with one owner for each sum.
  }];
  let arguments = (ins Nc_Float:$input, Nc_Index:$block);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input `block` $block attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_PackOp : Nc_Op<"pack", Nc_Moderate, Nc_NoAxis, [Nc_Anchor]> {
  let summary = "Lays a matrix out in the panels that a matmul reads";
  let description = [{
    `[k, n]` gives `[ceil(n / width), ceil(k / depth), width, depth]`, filled up with zeros.
    Element `[p, i, j, d]` is `input[i * depth + d, p * width + j]`, rounded as `reads` says.
    `depth` is 1 for f32 elements and 2 for bf16.
  }];
  let arguments = (ins Nc_Float:$input, Nc_Reads:$reads);
  let results = (outs Nc_TensorOf<[F32, BF16]>:$result);
  let assemblyFormat = "$input (`reads` $reads^)? attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_UnpackOp : Nc_Op<"unpack", Nc_Free, Nc_NoAxis> {
  let summary = "The matrix that `nc.pack` laid out";
  let arguments = (ins Nc_TensorOf<[F32, BF16]>:$input);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Nc_LaunchOp : Nc_Op<"launch", Nc_Aggregate, Nc_NoAxis,
                        [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel: a private function marked `nc.kernel`";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Nc_Stored>:$inputs);
  let results = (outs Variadic<Nc_Stored>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)";
}

#endif
