foreach(arch sm_75 sm_80 sm_90a)
  add_custom_command(
    OUTPUT operations-${arch}.ptx
    COMMAND ${CMAKE_CXX_COMPILER} --target=nvptx64-nvidia-cuda -march=${arch} --cuda-feature=+ptx80
            -std=c++20 -O2 -ffp-contract=off -fno-math-errno -w -S -o operations-${arch}.ptx
            -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/Operations.h
    DEPENDS Operations.h)
  list(APPEND ptx operations-${arch}.ptx)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-ptxsim ${sources} ${ptx})
target_compile_definitions(unit-ptxsim PRIVATE PTX_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(unit-ptxsim PRIVATE -O0 -ffp-contract=off)
target_link_libraries(unit-ptxsim PRIVATE ptxsim ptxsim-nccl nlohmann_json::nlohmann_json
                      GTest::gmock GTest::gtest_main)
add_test(NAME unit-ptxsim COMMAND unit-ptxsim)

set(cases ${PROJECT_SOURCE_DIR}/test/ptxsim/calibration)
set(device LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/ptxsim PTXSIM_ARCH=sm_90a)
foreach(seed 0 1 2)
  add_test(NAME ptxsim-calibration-${seed} COMMAND ptx-calibrate ${cases})
  set_tests_properties(ptxsim-calibration-${seed} PROPERTIES
                       ENVIRONMENT "${device};PTXSIM_SEED=${seed}"
                       FAIL_REGULAR_EXPRESSION "skipped:")
endforeach()
add_test(NAME ptxsim-deleted-waits COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/delete_waits.py
                                           $<TARGET_FILE:ptx-calibrate> ${cases})
set_tests_properties(ptxsim-deleted-waits PROPERTIES ENVIRONMENT "${device}")
