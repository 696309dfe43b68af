// The ops with which the ranks of a job exchange tensors.
#ifndef NC_COLLECTIVES_TD
#define NC_COLLECTIVES_TD

include "dialect/ir/Base.td"

// Other ranks wait for these, so neither may go when its results are unused.
class Nc_CollectiveOp<string mnemonic>
    : Nc_Op<mnemonic, Nc_Aggregate, Nc_NoAxis, [], /*effects=*/[]> {
  let hasVerifier = 1;
}

def Nc_StartOp : Nc_CollectiveOp<"start"> {
  let summary = "Begins to exchange a bucket of tensors with the other ranks";
  let description = [{
    Every rank starts the same exchanges, in the order of their numbers. One `nc.wait` takes the
    ticket and gives the results; the ops between the two run while the tensors travel.

    `all_reduce` gives each rank the sum of each tensor over the ranks. `reduce_scatter` gives it
    only its own part of that sum, and `all_gather` joins the ranks' parts. For these two, `owners`
    has for each tensor the rank that holds all of it, or -1 if rank `r` of `n` holds the rows from
    `ceil(rows * r / n)` on. A part that is empty is left out of the operands or results.
  }];
  let arguments = (ins Nc_Exchange:$kind, Nc_Index:$number, Variadic<Nc_Tensor>:$inputs,
                       OptionalAttr<DenseI64ArrayAttr>:$owners);
  let results = (outs Nc_Ticket:$ticket);
  let assemblyFormat = [{
    $kind $number `(` $inputs `)` (`owners` $owners^)? attr-dict `:`
    functional-type($inputs, $ticket)
  }];
}

def Nc_WaitOp : Nc_CollectiveOp<"wait"> {
  let summary = "Ends the exchange that `nc.start` began";
  let arguments = (ins Nc_Ticket:$ticket);
  let results = (outs Variadic<Nc_Tensor>:$outputs);
  let assemblyFormat = "$ticket attr-dict `:` functional-type($ticket, $outputs)";
}

#endif
