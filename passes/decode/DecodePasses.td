// The pass that turns `forward` into the entries that decode.
include "mlir/Pass/PassBase.td"

def DeriveDecode : Pass<"nc-derive-decode", "::mlir::ModuleOp"> {
  let summary = "Derives `prefill` and `decode` from `forward`";
  let description = [{
    Follows the time axis of a raised `forward` of one row, and builds it again for a set of single
    tokens, each with its own position and list of pages. Attention gains a cache, a shift along
    time reads an earlier token's row from one, and whatever depends on the position alone, such as
    RoPE's tables, is looked up. `decode` takes one token and `decode_N` takes N. `prefill` only
    fills the caches. `prepare` packs the matrices for all of them.

    The new entries replace the module's. Where positions interact in another way, the pass warns,
    names the op, and leaves the module as it is.
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [
    ListOption<"rows", "rows", "int64_t", "The tokens that each decode entry takes; by default 1">,
    Option<"prefillRows", "prefill-rows", "int64_t", "64", "The tokens that `prefill` takes">,
    Option<"context", "context", "int64_t", "0", "The longest sequence; 0 for the model's length">,
    Option<"sequences", "sequences", "int64_t", "1", "Sequences that the cache has room for">,
    Option<"cacheBytes", "cache-bytes", "int64_t", "0", "A limit on that room; 0 for none">,
    Option<"width", "width", "int64_t", "0", "Columns in a panel; 1 transposes, and 0 packs nothing">,
    Option<"bf16", "bf16", "bool", "false", "Store as bf16 what a matmul reads so">,
    Option<"int8", "int8", "bool", "false", "Keep matrices as int8, with a scale for each column">,
    Option<"i16", "i16", "bool", "false", "Multiply those by rows that are scaled and rounded to 16 bits">,
    Option<"transposeKeys", "transpose-keys", "bool", "false", "A page holds its keys channel by channel">,
    Option<"bf16Cache", "bf16-cache", "bool", "false", "Cache keys and values as bf16 where attention reads bf16, and with int8">,
  ];
}
