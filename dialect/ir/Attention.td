// Attention and its gradient.
#ifndef NC_ATTENTION_TD
#define NC_ATTENTION_TD

include "dialect/ir/Composites.td"

defvar Nc_AttentionSettings = (ins
  UnitAttr:$causal, OptionalAttr<Nc_Index>:$window, DefaultValuedAttr<Nc_Index, "0">:$leading,
  DefaultValuedAttr<Nc_Index, "0">:$offset, OptionalAttr<Nc_Norm>:$norm,
  OptionalAttr<F32Attr>:$eps, UnitAttr:$rope_first, OptionalAttr<F32Attr>:$dot_bound,
  Nc_Reads:$reads, UnitAttr:$unguarded, OptionalAttr<Nc_Index>:$captured, UnitAttr:$has_live);

defvar Nc_AttentionSyntax = [{
  oilist(`causal` $causal | `window` $window | `leading` $leading | `offset` $offset
         | `norm` $norm | `eps` $eps | `rope_first` $rope_first | `dot_bound` $dot_bound
         | `reads` $reads | `unguarded` $unguarded)
  attr-dict `:` functional-type(operands, results) `score` $score
}];

// `extras` is RoPE's tables, the captures, `dlse` and the live tiles. They are one group, so that a
// PDLL pattern names the operands as `(q, k, v, tables)`.
defvar Nc_AttentionExtras = [{
  int64_t countNonTables() { return getCaptured().value_or(0) + getHasDlse() + getHasLive(); }
  mlir::OperandRange getTables() { return getExtras().drop_back(countNonTables()); }
  mlir::MutableOperandRange getTablesMutable() {
    return getExtrasMutable().slice(0, getTables().size());
  }
  mlir::OperandRange getCaptures() {
    return getExtras().slice(getTables().size(), getCaptured().value_or(0));
  }
  mlir::Value getDlse() {
    return getHasDlse() ? getExtras().drop_back(getHasLive()).back() : mlir::Value();
  }
  mlir::Value getLive() { return getHasLive() ? getExtras().back() : mlir::Value(); }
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
    `p - j < window`, `j < leading` or there is no window. A score of minus infinity hides a key
    too. A query that sees no key gives 0 in both results; if the op is `unguarded`, it gives NaN
    and minus infinity. A hidden key adds to no gradient.

    `norm` and `rope(cos, sin)` apply to `q` and `k`: the norm first, unless `rope_first`. RoPE
    needs as many keys as queries. `dot_bound` promises that no dot product is larger in size.

    The region turns a dot product into a score with pointwise ops on tensors of rank 0. Its
    arguments are the dot product (f32), the head, `p` and `j` (i32), and one for each tensor in
    `captures(...)`. A capture is `[batch, heads, queries, keys]`, where any axis may have size 1,
    and the argument is its element. With a fifth axis the argument is a row, which one `nc.gather`
    may read. The region may also yield a gate, which multiplies the weight after the softmax.

    `live(tiles)` is a mask with an element for each 32 queries and 32 keys, and with a capture's
    axes. It promises that every weight is 0 where it is false.
  }];
  let arguments = !con((ins Nc_Float:$q, Nc_Float:$k, Nc_Float:$v, Variadic<Nc_Tensor>:$extras),
                       Nc_AttentionSettings);
  let results = (outs Nc_Float:$out, Nc_Float:$lse);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = !strconcat(
      "$q `,` $k `,` $v `` custom<AttentionExtras>($extras, $captured, $has_live)",
      Nc_AttentionSyntax);
  let extraClassDeclaration =
      !strconcat("static bool getHasDlse() { return false; }", Nc_AttentionExtras);
}

def Nc_AttentionGradOp
    : Nc_CompositeOp<"attention_grad", Nc_Products, Nc_OwnFlow, [Nc_Anchor, IsolatedFromAbove]> {
  let summary = "The gradient of `nc.attention`, which recomputes the scores";
  let description = [{
    Takes the forward op's operands, settings and results, the gradient of `out`, and in `dlse(...)`
    that of `lse`. The region yields the score, its derivative by the dot product, and its
    derivative by what it reads of each capture that `learned` numbers. If there is a gate, the same
    follow for that. The gradient of a learned capture is given for each row and head apart.
  }];
  let arguments = !con((ins Nc_Float:$q, Nc_Float:$k, Nc_Float:$v, Nc_Float:$out, Nc_Float:$lse,
                            Nc_Float:$dout, Variadic<Nc_Tensor>:$extras), Nc_AttentionSettings,
                       (ins UnitAttr:$has_dlse, OptionalAttr<DenseI64ArrayAttr>:$learned));
  let results = (outs Nc_Float:$dq, Nc_Float:$dk, Nc_Float:$dv, Variadic<Nc_Float>:$dcaptures);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = !strconcat([{
    $q `,` $k `,` $v `,` $out `,` $lse `,` $dout ``
    custom<AttentionExtras>($extras, $captured, $has_live, $has_dlse) (`learned` $learned^)?
  }], Nc_AttentionSyntax);
  let extraClassDeclaration = Nc_AttentionExtras;
}

def Nc_RandomAtOp : Nc_Op<"random_at", Nc_Expensive, Nc_EveryAxis, [
    Nc_Pointwise, AllTypesMatch<["seed", "stream", "position"]>, SameOperandsAndResultShape]> {
  let summary = "The element that `nc.random` has at each position";
  let arguments = (ins Nc_Int:$seed, Nc_Int:$stream, Nc_Int:$position);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$seed `,` $stream `,` $position attr-dict `:` type($position) `->` type($result)";
}

#endif
