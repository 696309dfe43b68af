// The passes that turn a model into one flat graph for each entry.
#ifndef NC_GRAPH_PASSES_TD
#define NC_GRAPH_PASSES_TD
include "mlir/Pass/PassBase.td"

class Nc_GraphPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::nc::NcDialect"];
}

// A pass whose rewrites are named rules; see passes/Rules.h.
class Nc_GraphRulePass<string name> : Nc_GraphPass<name> {
  let options = [
    ListOption<"disable", "disable", "std::string", "Rules to leave out, or `all`">,
    Option<"remarks", "remarks", "bool", "false", "Say what each rule did, or why it declined">,
  ];
}

def InlinePass : Nc_GraphPass<"nc-inline"> {
  let summary = "Inlines every call and drops unused functions";
  let description = [{
    Each copied op gets a call-site location, so it leads back to its own source line and to each
    call on the way. A function that `nc.grad` names stays, and turns private unless it is a kept
    entry. Launches are inlined too, so the dump of any pass compiles again as a model.
    `dot_bound` and `nc.alongside` are dropped, for later passes to prove again.

    The pass refuses recursion, a function with no body, and a module past the dialect's limits.
  }];
  let options = [
    ListOption<"entries", "entries", "std::string", "The entries to keep; by default all">,
  ];
}

def FoldConstantsPass : Nc_GraphPass<"nc-fold-constants"> {
  let summary = "Turns masks and position ids that depend on no input into iota arithmetic";
  let description = [{
    - A dense constant, or a `concat`, `cumsum`, `gather` or the like that depends on no input, is
      worked out. It becomes a splat, a sum of multiples of iotas, or a band: two values, chosen by
      a causal range, a window and leading keys. Other numbers become a broadcast if an axis repeats.
    - A slice of iota arithmetic becomes arithmetic on shorter iotas.
    - A look-up in any tensor becomes a view of it, if its ids count along their axes, as in
      `table[arange(time)]` or `mask[row, key]`.

    Only exact results are folded. Axes that repeat are not computed, and neither are values of more
    than 2^18 elements on several axes. `nc-resize-batch` and `nc-shorten-rows` do this first.
  }];
}

def UnflattenRowsPass : Nc_GraphPass<"nc-unflatten-rows"> {
  let summary = "Keeps the axes of rows apart through a linear layer";
  let description = [{
    A reshape to a matrix, a matmul with its bias and a reshape back become a matmul with several row
    axes. `torch.nn.MultiheadAttention` flattens `[time, batch]` so, and no axis of the matrix would
    then be the batch. `nc-resize-batch` does this first.
  }];
}

def SimplifyPass : Nc_GraphPass<"nc-simplify"> {
  let summary = "Applies identities, merges equal ops and erases unused ones";
  let description = [{
    - Arithmetic: `x + 0`, `x * 1`, `-(-x)`, small whole powers, `max(x, -inf)`, a `select` on a
      constant, and arithmetic on splats, or on a choice between two, where f32 holds the result
      exactly. A sum of ones becomes their count.
    - Views: views of splats, chains of reshapes, transposes or broadcasts, a slice of a slice, a
      concat or a pad, and a reduction over axes of size 1.
    - A pointwise op whose operands are all broadcasts, splats or f32 iotas moves above the
      broadcasts.
    - The transpose of a matmul with no other use becomes a matmul of the transposes.
    - In a score or logit region, constant factors merge into one.

    Results change by rounding at most, and a zero may change its sign unless it goes straight to a
    division, `rsqrt` or `pow`. An op marked `nc.backward` merges with a forward op only if it is a
    constant or a view, because gradient rules recompute cheap values on purpose.
  }];
}

def TablesPass : Nc_GraphPass<"nc-tables"> {
  let summary = "Moves constant sines, cosines, powers and logarithms into `nc.table`";
  let description = [{
    A table takes in a `sin`, `cos`, `pow`, `exp` or `log` that depends on no input, all that leads
    to it, and what follows up to the next broadcast. Equal tables merge. Tables are worked out in
    f64, which keeps RoPE's angles exact at any length, so `--disable` does not affect this pass. A
    table has at most 2^24 elements.
  }];
}

def RaisePass : Nc_GraphRulePass<"nc-raise"> {
  let summary = "Finds composites in primitives";
  let description = [{
    Has one rule for each composite: `raise-rms-norm`, `raise-layer-norm`, `raise-l2-norm`,
    `raise-softcap`, `raise-softmax`, `raise-shift`, `raise-rope`, `raise-attention` and `raise-loss`. Rules look
    through reshapes, transposes and broadcasts, and expect `nc-simplify` to have run.
  }];
}

def FuseCompositesPass : Nc_GraphRulePass<"nc-fuse-composites"> {
  let summary = "Fuses softcap, gains, QK-norm and RoPE into attention, and softcap into the loss";
  let description = [{
    The rules are `fuse-softcap`, `fuse-loss-softcap`, `fuse-gain`, `fuse-qk-norm`, `fuse-rope` and
    `bound-dot`. After this pass, score and logit regions hold only pointwise primitives. With a
    softcap rule off, an op whose region holds `nc.softcap` is therefore decomposed.
  }];
}

def AutodiffPass : Nc_GraphPass<"nc-autodiff"> {
  let summary = "Replaces each `nc.grad` by the forward ops and their gradient";
  let description = [{
    Reverse mode, on inlined functions. Gradient ops have the location of their forward op and are
    marked `nc.backward`. An argument that the result does not depend on gets zeros.

    Composites have gradient rules of their own. One that has none for the case at hand, such as an
    attention whose `lse` is used, is decomposed first. Where the gradient of the token losses does
    not depend on them, `nc.linear_cross_entropy_grad` replaces the forward op, so the logits are
    computed once. A chain of pointwise ops on one tensor, such as an activation, is recomputed
    from that tensor, which is then all that the backward ops keep alive.

    No `nc.stop_gradient` is left afterwards. `nc.loop` has no gradient.
  }];
}

def PrecisionPass : Nc_GraphPass<"nc-precision"> {
  let summary = "Sets the type that matmuls read";
  let description = [{
    With `bf16`, marks every matmul, attention and loss op outside a table `reads bf16`. With
    `f32`, ops keep what they state.
  }];
  let options = [
    Option<"reads", "reads", "std::string", [{"f32"}], "`f32` or `bf16`">,
  ];
}

#endif
