// The kernel passes that only a GPU needs.
#ifndef NC_GPU_PASSES_TD
#define NC_GPU_PASSES_TD
include "passes/kernels/KernelPasses.td"

def PeelAttention : Nc_KernelPass<"nc-peel-attention", [
    Option<"widestHead", "widest-head", "int64_t", "128", "The widest head that a kernel can take">]> {
  let summary = "Moves the norm and RoPE out of attention";
  let description = [{
    A GPU copies q and k from memory straight to its matrix units, so another kernel must finish
    them. The gradient reads what the forward pass computed. Attention with a wider head than
    `widest-head` becomes primitives.
  }];
}

def MergeMatmuls : Nc_KernelPass<"nc-merge-matmuls"> {
  let summary = "Merges the bf16 linear layers that read one input, and their gradients";
  let description = [{
    Rule `merge-matmuls` makes one product of q, k and v, one of their input's gradient, and one of
    their weights' gradients. It leaves products apart that would lose an epilogue.
  }];
}

def RoundResults : Nc_KernelPass<"nc-round-results"> {
  let summary = "Keeps the results of bf16 matmuls and attention as bf16 tensors";
  let description = [{
    Rule `round-results`. A product whose elements reach a result of the entry or loop stays f32,
    as the gradient of a weight and the logits of `forward` do.
  }];
}

def ShareBf16 : Nc_KernelPass<"nc-share-bf16"> {
  let summary = "Lets all users of a tensor read its bf16 copy, so that no f32 one is stored";
  let description = [{
    Rule `share-bf16`. It leaves out results, and whatever takes its elements from a parameter.
  }];
}

def ShrinkSaved : Nc_KernelPass<"nc-shrink-saved"> {
  let summary = "Lets the backward pass of a bf16 model read fewer bytes";
  let description = [{
    Rule `recover-saved` computes the input of a norm or of a squared ReLU from its bf16 result,
    which is stored anyway. Rule `save-bf16` keeps as bf16 what the backward pass only multiplies
    with a gradient that came through bf16, and such a gradient on its way to a scatter-add.
    The forward pass computes what it did before.
  }];
}

def MergeMaps : Nc_KernelPass<"nc-merge-maps"> {
  let summary = "Merges nearby kernels without an anchor that walk the same rows";
  let description = [{
    Rule `merge-maps`. A tensor that both read is then loaded once, and one that only passes from
    the first to the second is not stored. It runs before `nc-deduplicate`.
  }];
}

def BatchUpdates : Nc_KernelPass<"nc-batch-updates"> {
  let summary = "Puts the optimizer's launches of one kernel next to each other";
  let description = [{
    Rule `batch-updates` lets the updates of all parameters advance in step, so that one grid can
    serve all matrices of one shape. The rounding of the weights likewise moves to the start.
  }];
}

#endif
