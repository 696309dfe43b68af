// Every pass, in the order of the pipeline.
include "passes/graph/GraphPasses.td"
include "passes/kernels/KernelPasses.td"
include "passes/gpu/GpuPasses.td"
