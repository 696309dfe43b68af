// Every op of the dialect but those of Decoding.td. PDLL rules include this file.
#ifndef NC_OPS_TD
#define NC_OPS_TD

include "dialect/Primitives.td"
include "dialect/Composites.td"
include "dialect/Structure.td"
include "dialect/Collectives.td"

#endif
