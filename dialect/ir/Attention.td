// Attention and its gradient.
#ifndef NC_ATTENTION_TD
#define NC_ATTENTION_TD

include "dialect/ir/Composites.td"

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

#endif
