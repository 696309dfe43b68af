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

defvar Nc_AttentionSettings = (ins
  UnitAttr:$causal, OptionalAttr<Nc_Index>:$window, DefaultValuedAttr<Nc_Index, "0">:$leading,
  DefaultValuedAttr<Nc_Index, "0">:$offset, OptionalAttr<Nc_Norm>:$norm,
  OptionalAttr<F32Attr>:$eps, UnitAttr:$rope_first, OptionalAttr<F32Attr>:$dot_bound,
  Nc_Reads:$reads);

defvar Nc_AttentionSyntax = [{
  (`rope` `(` $tables^ `)`)?
  oilist(`causal` $causal | `window` $window | `leading` $leading | `offset` $offset
         | `norm` $norm | `eps` $eps | `rope_first` $rope_first | `dot_bound` $dot_bound
         | `reads` $reads)
  attr-dict `:` functional-type(operands, results) `score` $score
}];

def Nc_AttentionOp
    : Nc_CompositeOp<"attention", Nc_Products, Nc_OwnFlow, [Nc_Anchor, IsolatedFromAbove]> {
  let summary = "Masked attention with grouped heads and any score function";
  let description = [{
    `q` is `[batch, queries, heads, width]`, `k` is `[batch, keys, kv_heads, width]` and `v` is
    `[batch, keys, kv_heads, v_width]`. Head `h` reads key head `h / (heads / kv_heads)`. `out` is
    `[batch, queries, heads, v_width]`; `lse`, the log of each softmax's denominator, is
    `[batch, heads, queries]`.

    Query `i` stands at `p = i + offset`. It sees key `j` if `j <= p` or the op is not `causal`, and
    `p - j < window`, `j < leading` or there is no window. A query that sees no key gives 0 in
    both results.

    `norm` and `rope(cos, sin)` apply to `q` and `k`: the norm first, unless `rope_first`. RoPE
    needs as many keys as queries. `dot_bound` promises that no dot product is larger in size.

    The region turns a dot product into a score with pointwise ops on tensors of rank 0. Its
    arguments are the dot product (f32), the head, `p` and `j` (i32).
  }];
  let arguments = !con((ins Nc_Float:$q, Nc_Float:$k, Nc_Float:$v, Variadic<Nc_Float>:$tables),
                       Nc_AttentionSettings);
  let results = (outs Nc_Float:$out, Nc_Float:$lse);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = !strconcat("$q `,` $k `,` $v", Nc_AttentionSyntax);
}

def Nc_AttentionGradOp
    : Nc_CompositeOp<"attention_grad", Nc_Products, Nc_OwnFlow, [Nc_Anchor, IsolatedFromAbove]> {
  let summary = "The gradient of `nc.attention`, which recomputes the scores";
  let description = [{
    Takes the forward op's operands, settings and results, and the gradient of `out`. The region
    yields the score and its derivative by the dot product.
  }];
  let arguments = !con((ins Nc_Float:$q, Nc_Float:$k, Nc_Float:$v, Nc_Float:$out, Nc_Float:$lse,
                            Nc_Float:$dout, Variadic<Nc_Float>:$tables), Nc_AttentionSettings);
  let results = (outs Nc_Float:$dq, Nc_Float:$dk, Nc_Float:$dv);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = !strconcat("$q `,` $k `,` $v `,` $out `,` $lse `,` $dout", Nc_AttentionSyntax);
}

defvar Nc_LossSyntax = [{
  `classes` $classes (`reads` $reads^)? attr-dict `:` functional-type(operands, results)
  `logit` $logit
}];

def Nc_LinearCrossEntropyOp
    : Nc_CompositeOp<"linear_cross_entropy", Nc_Products, Nc_OwnFlow, [IsolatedFromAbove]> {
  let summary = "Each token's cross-entropy under the logits `x @ weight`";
  let description = [{
    `x` is `[tokens..., width]` and `weight` is `[width, columns]`, of which the first `classes`
    count. The region turns a product into a logit with pointwise ops on tensors of rank 0. A
    negative target gives 0, and one past the classes picks no logit.
  }];
  let arguments = (ins Nc_Float:$x, Nc_Float:$weight, Nc_Int:$targets, Nc_Index:$classes,
                       Nc_Reads:$reads);
  let results = (outs Nc_Float:$losses);
  let regions = (region SizedRegion<1>:$logit);
  let assemblyFormat = !strconcat("$x `,` $weight `,` $targets", Nc_LossSyntax);
}

def Nc_LinearCrossEntropyGradOp
    : Nc_CompositeOp<"linear_cross_entropy_grad", Nc_Products, Nc_OwnFlow, [IsolatedFromAbove]> {
  let summary = "The losses and their gradient, in one walk over the logits";
  let description = [{
    `dlosses` is the gradient of the losses. The region yields the logit and its derivative by the
    product.
  }];
  let arguments = (ins Nc_Float:$x, Nc_Float:$weight, Nc_Int:$targets, Nc_Float:$dlosses,
                       Nc_Index:$classes, Nc_Reads:$reads);
  let results = (outs Nc_Float:$losses, Nc_Float:$dx, Nc_Float:$dweight);
  let regions = (region SizedRegion<1>:$logit);
  let assemblyFormat = !strconcat("$x `,` $weight `,` $targets `,` $dlosses", Nc_LossSyntax);
}

#endif
