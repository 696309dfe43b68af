// Every pass, in the order of the pipeline.
include "passes/GraphPasses.td"
include "passes/KernelPasses.td"
include "passes/gpu/GpuPasses.td"
