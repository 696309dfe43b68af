# Stands in for generated code, so that the runtime is tested without the compiler.
add_library(NcTestKernels MODULE Kernels.cpp)
add_dependencies(unit-runtime NcTestKernels)
target_compile_definitions(unit-runtime PRIVATE NC_TEST_KERNELS="$<TARGET_FILE:NcTestKernels>")
