// The kernel passes that only a GPU needs.
#ifndef NC_GPU_PASSES_TD
#define NC_GPU_PASSES_TD
include "passes/KernelPasses.td"

def PeelAttention : Nc_KernelPass<"nc-peel-attention", [
    Option<"widestHead", "widest-head", "int64_t", "128", "The widest head that a kernel can take">]> {
  let summary = "Moves the norm and RoPE out of attention";
  let description = [{
    A GPU copies q and k from memory straight to its matrix units, so another kernel must finish
    them. The gradient reads what the forward pass computed. Attention with a wider head than
    `widest-head` becomes primitives.
  }];
}

def StoreBf16 : Nc_KernelPass<"nc-store-bf16"> {
  let summary = "Keeps what bf16 matmuls and attention read as bf16 tensors";
  let description = [{
    Rule `store-bf16` rounds each such tensor once, where it is made, and a weight before the loop
    that reads it. Without the rule, each kernel first rounds its operands into a workspace.
  }];
}

def BatchUpdates : Nc_KernelPass<"nc-batch-updates"> {
  let summary = "Puts the optimizer's launches of one kernel next to each other";
  let description = [{
    Rule `batch-updates` lets the updates of all parameters advance in step, so that one grid can
    serve all matrices of one shape.
  }];
}

#endif
