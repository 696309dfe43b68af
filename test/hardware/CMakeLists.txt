# Built from the same sources as in the bundle, so that a new dependency breaks this build first.
set(commands ${PROJECT_SOURCE_DIR}/harness/commands)
add_executable(hardware-runner Runner.cpp ${commands}/Bench.cpp ${commands}/OpenModel.cpp
                               ${commands}/Job.cpp ${commands}/Run.cpp ${commands}/StopRelay.cpp
                               ${commands}/../train/StopSignal.cpp)
target_link_libraries(hardware-runner PRIVATE NcRuntime)
add_executable(nccl-alone NcclAlone.cpp)
target_link_libraries(nccl-alone PRIVATE NcRuntime)
