nc_library(NcRuntime USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
add_subdirectory(capi)
