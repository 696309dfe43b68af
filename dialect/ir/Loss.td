// The loss over the logits of a matmul, and its gradient.
#ifndef NC_LOSS_TD
#define NC_LOSS_TD

include "dialect/ir/Composites.td"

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

def Nc_LinearLossOp : Nc_CompositeOp<"linear_loss", Nc_Products, Nc_OwnFlow,
                                     [IsolatedFromAbove, AttrSizedOperandSegments]> {
  let summary = "Any function of each token's row of `x @ weight`, and its gradient";
  let description = [{
    Each of `xs` is `[tokens..., width]`, and has a weight of `[width, classes]`. The region is the
    function of one token. Its arguments are that token's `[classes]` of each product, its part of
    each of `rows`, each of `shared` whole, and its part of each of `seeds`. It holds pointwise
    ops, views, reductions and other ops on a row, but no matmul. Each result is `[tokens..., ...]`.

    With `wrt`, the last results are the gradients of the operands that it numbers, and `seeds` are
    the gradients that they start from. For each of them the region yields the token's gradient by
    the argument that the operand leads to, which is linear in the seeds.
  }];
  let arguments = (ins Variadic<Nc_Float>:$xs, Variadic<Nc_Float>:$weights,
                       Variadic<Nc_Tensor>:$rows, Variadic<Nc_Tensor>:$shared,
                       Variadic<Nc_Float>:$seeds, OptionalAttr<DenseI64ArrayAttr>:$wrt,
                       Nc_Reads:$reads);
  let results = (outs Variadic<Nc_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $xs `)` `times` `(` $weights `)` (`rows` `(` $rows^ `)`)? (`shared` `(` $shared^ `)`)?
    (`seeds` `(` $seeds^ `)`)? (`wrt` $wrt^)? (`reads` $reads^)? attr-dict
    `:` functional-type(operands, results) $body
  }];
}

#endif
