// Every op of the dialect but those of Decoding.td. PDLL rules include this file.
#ifndef NC_OPS_TD
#define NC_OPS_TD

include "dialect/ir/Primitives.td"
include "dialect/ir/Composites.td"
include "dialect/ir/Attention.td"
include "dialect/ir/Loss.td"
include "dialect/ir/Structure.td"
include "dialect/ir/Collectives.td"

#endif
