// The ops of cached decoding, which only `nc-derive-decode` introduces. Few files need their
// classes, so these have a header of their own.
#ifndef NC_DECODING_TD
#define NC_DECODING_TD

include "dialect/ir/Base.td"

def Nc_CacheWriteOp : Nc_Op<"cache_write", Nc_Moderate, Nc_NoAxis,
                            [Nc_Anchor, Nc_InPlace, AllTypesMatch<["cache", "result"]>,
                             AllElementTypesMatch<["cache", "rows"]>]> {
  let summary = "Overwrites the slots of some tokens in a paged cache";
  let description = [{
    `cache` is `[pages, heads, page_size, width]`, `rows` is `[tokens, heads, width]` and `slots` is
    `[tokens]`. Slot `s` is place `s % page_size` of page `s / page_size`. A token whose slot lies
    outside the cache is dropped. Of two tokens with one slot, the later one stays. The cache and
    the rows are both f32, or both bf16.
  }];
  let arguments = (ins Nc_TensorOf<[F32, BF16]>:$cache, Nc_Int:$slots,
                       Nc_TensorOf<[F32, BF16]>:$rows);
  let results = (outs Nc_TensorOf<[F32, BF16]>:$result);
  let assemblyFormat = "$cache `,` $slots `,` $rows attr-dict `:` type($cache) `,` type($slots) `,` type($rows)";
  let hasVerifier = 1;
}

// Its FLOPs depend on the positions, which only the run knows.
def Nc_CachedAttentionOp : Nc_Op<"cached_attention", Nc_Aggregate, Nc_NoAxis,
                                 [Nc_Anchor, Nc_Composite, IsolatedFromAbove]> {
  let summary = "Causal attention of single tokens over a paged cache";
  let description = [{
    `q` is `[tokens, heads, width]`, and `keys` and `values` are caches as in `nc.cache_write`, with
    a page size that is a multiple of 16. Token `i` stands at `positions[i]`. Key `j` of its sequence
    is place `j % page_size` of page `pages[i, j / page_size]`, clamped into the cache. The mask,
    the groups of heads and the region are those of a `causal` `nc.attention`, so a negative position
    gives 0. Whatever lies in the places after a token's position has no effect, not even a NaN.

    A capture has the axes `[1, heads, tokens, keys]`, with a key for each place of the listed
    pages. The second result, if there is one, is the `lse`, as `[tokens, heads]`.
  }];
  let arguments = (ins Nc_Float:$q, Nc_Float:$keys, Nc_Float:$values, Nc_Int:$pages,
                       Nc_Int:$positions, Variadic<Nc_Tensor>:$captures,
                       OptionalAttr<Nc_Index>:$window, DefaultValuedAttr<Nc_Index, "0">:$leading,
                       UnitAttr:$unguarded);
  let results = (outs Nc_Float:$out, Optional<Nc_Float>:$lse);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = [{
    $q `,` $keys `,` $values `,` $pages `,` $positions (`captures` `(` $captures^ `)`)?
    oilist(`window` $window | `leading` $leading | `unguarded` $unguarded)
    attr-dict `:` functional-type(operands, results) `score` $score
  }];
  let hasVerifier = 1;
}

def Nc_UnpackBytesOp : Nc_Op<"unpack_bytes", Nc_Free, Nc_NoAxis> {
  let summary = "A matrix that is stored as panels of int8";
  let description = [{
    `[ceil(n / width), k, width / 4]` gives `[k, n]`. Element `[i, p * width + 4 * j + b]` is byte
    `b` of `input[p, i, j]`, counted from the lowest and read with a sign.

    With `pairs`, neighbours along k lie side by side, as dot products read them. The input is
    `[ceil(n / width), ceil(k / 2), width / 2]`, and element `[2 * i + d, p * width + 2 * j + b]` is
    byte `2 * b + d` of `input[p, i, j]`.
  }];
  let arguments = (ins Nc_Int:$input, UnitAttr:$pairs);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input (`pairs` $pairs^)? attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Values of k that lie side by side.
    int64_t getGroup() { return getPairs() ? 2 : 1; }
    /// Columns in a panel.
    int64_t getWidth() { return 4 * shapeOf(getInput())[2] / getGroup(); }
  }];
}

// Free, since the matmul that reads it has to copy its rows anyway.
def Nc_RoundRowsOp : Nc_Op<"round_rows", Nc_Free, Nc_AllButLastAxis, [SameOperandsAndResultType]> {
  let summary = "Rounds each row to integers of 16 bits, times one step";
  let description = [{
    Along the last axis, `step = max(max(abs(x)) / 32767, 1e-30)`, and the result is
    `round(x / step) * step`. A row that is not finite gives NaNs. A CPU multiplies this by
    `nc.unpack_bytes pairs` in integers.
  }];
  let arguments = (ins Nc_Float:$input);
  let results = (outs Nc_Float:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif
