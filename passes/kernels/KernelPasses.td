// The passes that turn a flat graph into planned launches.
#ifndef NC_KERNEL_PASSES_TD
#define NC_KERNEL_PASSES_TD
include "mlir/Pass/PassBase.td"

class Nc_KernelPass<string name, list<Option> own = []> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::nc::NcDialect"];
  let options = !listconcat([
    ListOption<"disable", "disable", "std::string", "Rules to leave out, or `all`">,
    Option<"remarks", "remarks", "bool", "false", "Say what each rule did">], own);
}

defvar Nc_Threads = Option<"threads", "threads", "int64_t", "1", "Threads to divide the work for">;

def ResizeBatch : Pass<"nc-resize-batch", "::mlir::ModuleOp"> {
  let summary = "Gives a model another batch size";
  let description = [{
    Follows the batch axis from the inputs that have `nc.batch_axis` through every op and call, and
    changes its length. Fails, and names the op, where rows interact in another way than by a sum,
    or where a constant [may stand for the old batch size](models.md#another-batch-size).
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [Option<"rows", "rows", "int64_t", "1", "The new batch size">];
}

def ShortenRows : Pass<"nc-shorten-rows", "::mlir::ModuleOp"> {
  let summary = "Keeps the first positions of each row";
  let description = [{
    The pass behind `train --length`, for an inlined module. It follows `nc.time_axis` through every
    op. Parameters keep their shapes, and masks and tables keep the values of the first positions, so
    a causal model gives the numbers that it gave there. Fails, and names the op, where a result
    depends on the length of a row.
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [Option<"length", "length", "int64_t", "0", "The positions in a row">];
}

def Decompose : Pass<"nc-decompose", "::mlir::ModuleOp"> {
  let summary = "Replaces norms, RoPE, softcap, softmax, shift and cumsum by their primitives";
  let description = [{
    These composites have served their purpose once gradients are derived; fusion works on
    primitives. Each new op records its composite in `nc.origin`, from which kernels are named.
  }];
  let dependentDialects = ["::nc::NcDialect"];
}

def LiveTiles : Nc_KernelPass<"nc-live-tiles"> {
  let summary = "Tells attention which tiles of scores a run-time mask hides";
  let description = [{
    Rule `skip-tiles`: where a mask is more than a range of keys, ordinary ops bound the scores of
    each tile by interval arithmetic, and give attention its `live` operand.
  }];
}

def Symmetrize : Nc_KernelPass<"nc-symmetrize"> {
  let summary = "Spells the square of a symmetric matrix as a Gram matrix";
  let description = [{
    Rule `symmetric-square`: where `g` is `x^T x` or `x x^T`, `g g` becomes `g^T g`. Of a product of
    a matrix and its own transpose, the CPU computes one triangle.
  }];
}

def GramIteration : Nc_KernelPass<"nc-gram-iteration"> {
  let summary = "Runs Newton-Schulz steps on the Gram matrix";
  let description = [{
    Rule `gram-iteration`. A step `x' = a x + x (b g + c g g)`, with `g = x^T x`, is `x` times a
    polynomial of `g`, and so is the next. Where the short side of `x` is at least 128 and at most
    half the long one, a run of steps becomes products of symmetric matrices, and touches `x` twice in all. Such
    a product is marked `nc.symmetric`, and the CPU computes one triangle of it. The product of a
    run's `a` is at most 130 in f32 and 8 in bf16, since rounding errors grow with it.
  }];
}

def Recompute : Nc_KernelPass<"nc-recompute"> {
  let summary = "Recomputes cheap values in the backward pass instead of saving them";
  let description = [{
    Rule `recompute`: a value that a few plain pointwise ops derive from one other saved tensor,
    such as `relu(h)^2` from `h`, is built again just before its first backward use.
  }];
}

def SplitBackward : Pass<"nc-split-backward", "::mlir::ModuleOp"> {
  let summary = "Splits an entry in two, for a caller that runs the backward pass later";
  let description = [{
    The pass behind [`torch.compile`](torch-compile.md). An entry `NAME` with
    `nc.forward_results = N` keeps its first `N` results and the ops that lead to them. The rest
    becomes `NAME_backward`. What that needs of the forward ops it takes as arguments, under the
    name of a result where there is one, and else as `saved.K`, which `NAME` then gives too. Views,
    masks and random numbers are built again. Each entry takes only the arguments that it reads.
  }];
  let dependentDialects = ["::nc::NcDialect"];
}

def ShardEntries : Nc_KernelPass<"nc-shard", [
    Option<"ranks", "ranks", "int64_t", "1", "The ranks of the job">,
    Option<"rank", "rank", "int64_t", "0", "The rank to give the program of">,
    Option<"bucketBytes", "bucket-bytes", "int64_t", "0", "Bytes in an exchange; 0 chooses">]> {
  let summary = "Gives one rank's part of each entry";
  let description = [{
    The rank takes some rows of the batch, and sums over the batch are completed by exchanges. With
    rule `shard-optimizer` a gradient is summed only where it is needed: by rows if its update
    treats rows apart, and otherwise on one owner. The optimizer's state stays there, and the new
    parameters are gathered. With rule `bucket-exchanges` tensors travel together.
  }];
}

def SplitBatch : Nc_KernelPass<"nc-split-batch", [
    Nc_Threads,
    Option<"cacheBytes", "cache-bytes", "int64_t", "0", "The cache that a thread's slice should fit">,
    Option<"microBatch", "micro-batch", "int64_t", "0", "Rows per pass; 0 chooses">,
    Option<"memoryBudget", "memory-budget", "int64_t", "2147483648", "Bytes for activations">,
    Option<"deviceBytes", "device-bytes", "int64_t", "0", "The memory for all of an entry; 0 for no limit">]> {
  let summary = "Runs forward and backward on one slice of the batch at a time";
  let description = [{
    Moves every op that carries the batch axis into an `nc.loop`, whose totals are the sums over the
    batch. Sums that rows depend on, such as the count of targets, are computed before it, so the
    mean still divides once. Rule `slice-batch` gives each thread slices that fit its cache;
    without it the batch is split only as `micro-batch` or the memory budget demand. Where rows
    interact the batch stays whole, and a `micro-batch` below its size is an error.
  }];
}

def LowerLoss : Nc_KernelPass<"nc-lower-loss", [
    Option<"chunkBytes", "chunk-bytes", "int64_t", "4194304", "Bytes of logits to aim for">,
    Option<"minRows", "min-rows", "int64_t", "512", "Tokens in a chunk, at least">,
    Option<"picksFirst", "picks-first", "bool", "false", "Whether the target's logit is picked before the logit region, and mapped alone">,
    Option<"skipClasses", "skip-classes", "int64_t", "1024", "The fewest classes for which chunks are skipped; 0 for a target that skips none">]> {
  let summary = "Walks the loss over chunks of tokens, so that all logits never exist at once";
  let description = [{
    Rule `chunk-loss` makes the loop. Rule `bounded-loss` leaves the maximum out of the softmax
    where the logit region bounds its result. Rule `skip-ignored` walks the tokens that
    [count](loss.md#ignored-tokens) first, and marks the loop `nc.skippable`. Products that the
    entry computes anyway, such as logits that it returns, are read and not multiplied again.
  }];
}

def QuantizeFp8 : Pass<"nc-quantize-fp8", "::mlir::ModuleOp"> {
  let summary = "Makes the linear layers of entries with gradients multiply in FP8";
  let description = [{
    Each tensor that such a matmul reads is scaled by its largest magnitude, and converted to FP8 and
    back. The matmul still `reads bf16`, which holds FP8 exactly, and its result is multiplied by
    the inverse scales. [FP8](gpu.md#fp8) gives the recipe.
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [
    Option<"remarks", "remarks", "bool", "false", "Say which layers it took">,
    Option<"transposes", "transposes", "bool", "false", "Whether each operand must lie along the depth">];
}

def SkipZeros : Nc_KernelPass<"nc-skip-zeros", [
    Option<"lanes", "lanes", "int64_t", "8", "Elements in a vector">,
    Option<"pairs", "pairs", "bool", "false", "Whether bf16 is multiplied in pairs">]> {
  let summary = "Marks the matmuls that read what a ReLU has left";
  let description = [{
    Rule `skip-zeros`. A ReLU makes about half of its result zero, and so do its products and its
    gradient. A matmul of such an operand gets the hint `sparse`, and the CPU then multiplies only
    the elements that are not zero. Its time follows their number.
  }];
}

def StoreBf16 : Nc_KernelPass<"nc-store-bf16", [
    Option<"onlyReplacing", "only-replacing", "bool", "false", "Only where no f32 tensor has to stay beside it">]> {
  let summary = "Keeps what bf16 matmuls and attention read as bf16 tensors";
  let description = [{
    Rule `store-bf16` rounds each such tensor once, where it is made, and a weight before the loop
    that reads it. Without the rule, each kernel first rounds its operands into a workspace.
    A CPU rounds as it copies, so there the rule takes only what nothing but matmuls reads.
  }];
}

def CompactRows : Nc_KernelPass<"nc-compact-rows"> {
  let summary = "Stores only the rows of an embedding's gradient that are not zero";
  let description = [{
    Rule `compact-rows`. Where a step's tokens are few beside the vocabulary, `nc.scatter_add` fills
    a table with one row for each token, and the optimizer looks its rows up. No bit changes.
  }];
}

def PackWeights : Nc_KernelPass<"nc-pack-weights", [
    Option<"width", "width", "int64_t", "64", "Columns in a panel">,
    Option<"pairs", "pairs", "bool", "false", "Whether bf16 is packed in pairs">]> {
  let summary = "Packs a matrix once, before the loop in which matmuls read it";
  let description = [{ Rule `pack-weights`. Elsewhere a matmul packs its operands as it goes. }];
}

def RecomputeLayers : Nc_KernelPass<"nc-recompute-layers", [
    Option<"memoryBudget", "budget-bytes", "int64_t", "0", "For the activations of a pass; 0 for no budget">,
    Option<"deviceBytes", "device-bytes", "int64_t", "0", "Without a budget, the memory for all of an entry; 0 for no limit">]> {
  let summary = "Computes layers again in the backward pass, where their saved values do not fit";
  let description = [{
    Rule `recompute-layers`. The forward pass is cut where few bytes are alive. What crosses a cut
    is kept, and so are as many other values as fit, first those that spare the most FLOPs for their
    bytes. The rest are computed once more before their first backward use. Each choice is fused and
    planned on a copy by the back end's own passes, or under `ncc-opt` by `nc-fuse` and `nc-plan`.
  }];
}

def SplitLines : Pass<"nc-split-lines", "::mlir::ModuleOp"> {
  let summary = "Cuts the long lines of `nc.scatter` and `nc.topk` into runs";
  let description = [{
    One thread walks a whole line of these ops. Where a scatter adds over 256 terms to each element,
    runs of updates fill tensors of their own, whose sum does not drift. Where a top-k has too few
    rows for its threads, it takes the best of each run, and then the best of those.
  }];
  let dependentDialects = ["::nc::NcDialect"];
  let options = [Option<"fewestRows", "fewest-rows", "int64_t", "1", "The rows of a top-k that keep the device busy">];
}

def SplitSums : Nc_KernelPass<"nc-split-sums", [Nc_Threads,
    Option<"rowsFirst", "rows-first", "bool", "false", "Whether a sum of everything starts with the sum of each row">]> {
  let summary = "Splits a large sum over leading axes into partial sums and a small final one";
  let description = [{
    The partial sums divide among threads and fuse with the kernel that makes their terms, and the
    two levels keep rounding errors small. With rule `defer-sums` the final sums wait until they are
    needed, out of the way of fusion.
  }];
}

def Fuse : Nc_KernelPass<"nc-fuse", [
    Option<"prologues", "prologues", "bool", "false", "Whether matmuls copy their operands anyway">,
    Option<"extras", "extras", "bool", "false", "Whether kernels are for a GPU, and can also give a value's largest magnitude, its transpose in FP8, or attention's results in bf16">]> {
  let summary = "Groups ops into kernels, and replaces each group by an `nc.launch`";
  let description = [{
    Views and constants are copied into every kernel that reads them. From the last op to the first,
    an op joins the kernel of its first user (`fuse-map`; `fuse-epilogue` for a matmul), or the next
    kernel that reads the same tensor (`fuse-sibling`). A kernel holds at most one anchor: matmul,
    attention, a scatter, top-k or pack. With `prologues`, rule `fuse-prologue` lets a matmul compute a
    cheap function of a tensor that is in memory anyway, such as `relu(h)^2`, as it reads it, and
    `fuse-qk-prologue` lets attention compute norms with gains and partial RoPE of q and k.
  }];
}

def Deduplicate : Nc_KernelPass<"nc-deduplicate"> {
  let summary = "Keeps one of each set of equal kernels";
  let description = [{ Rule `deduplicate`. Code generation then does not grow with depth. }];
}

def Interleave : Nc_KernelPass<"nc-interleave", [Nc_Threads]> {
  let summary = "Orders small launches so that independent ones stand side by side";
  let description = [{
    Rule `interleave`. An optimizer's step on one matrix is a chain of launches, each too small for
    many threads. This puts the same link of several chains next to each other, and marks them
    `nc.alongside`. The planner keeps their memory apart, and the runtime runs them as one job.
  }];
}

def Plan : Nc_KernelPass<"nc-plan", [
    Option<"alignment", "alignment", "int64_t", "0", "Of each value; 0 staggers them for a CPU's caches">,
    Option<"linger", "linger", "int64_t", "0", "Steps after its last read for which a value keeps its memory, so that they can overlap that read">]> {
  let summary = "Orders in-place updates, and gives every value its place in memory";
  let description = [{
    A result that replaces an argument is written over it after the last read, and copied only where
    no order allows that. Other values get an offset in a frame: rule `reuse-buffers` gives them
    memory that is no longer needed, and rule `in-place` that of an operand at its last use.
  }];
}

#endif
