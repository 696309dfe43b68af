# Links the shared library, as a user does. NcRuntime only writes the artifact.
add_executable(unit-capi ApiTest.cpp)
target_link_libraries(unit-capi PRIVATE NcCApi NcRuntime GTest::gmock GTest::gtest_main)
target_compile_definitions(unit-capi PRIVATE NC_TEST_KERNELS="$<TARGET_FILE:NcTestKernels>")
add_dependencies(unit-capi NcTestKernels)
add_test(NAME unit-capi COMMAND unit-capi)
