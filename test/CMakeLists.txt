find_package(GTest REQUIRED)

# Sets OUTPUT to the names of the folders in PARENT that hold a file matching PATTERN.
function(nc_folders_with output parent pattern)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${parent}
       ${parent}/*/${pattern})
  list(TRANSFORM files REPLACE "/.*" "")
  list(REMOVE_DUPLICATES files)
  set(${output} ${files} PARENT_SCOPE)
endfunction()

# unit/FOLDER/ becomes the program and the test unit-FOLDER. It links the library of the code folder
# of that name, or the whole compiler if there is none.
set(library_runtime NcRuntime)
set(library_harness NcHarness)
set(library_dialect NcDialect)
set(library_frontend NcFrontend)
set(library_models NcModels)
set(library_passes NcPasses)
nc_folders_with(folders unit *.cpp)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  add_executable(unit-${folder} ${sources})
  if(NOT DEFINED library_${folder})
    set(library_${folder} NcDriver)
  endif()
  target_link_libraries(unit-${folder} PRIVATE ${library_${folder}} GTest::gmock GTest::gtest_main)
  if(NOT folder MATCHES "^(runtime|harness)$")
    nc_use_mlir(unit-${folder})
  endif()
  add_test(NAME unit-${folder} COMMAND unit-${folder} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(unit-${folder} PROPERTIES
                       ENVIRONMENT NCC_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

# lit/FOLDER/ becomes the test lit-FOLDER. `bin/ncc-lit PATH...` runs any part of the suite.
nc_folders_with(folders lit *)
list(REMOVE_ITEM folders __pycache__)
foreach(folder ${folders})
  add_test(NAME lit-${folder}
           COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ncc-lit ${CMAKE_CURRENT_SOURCE_DIR}/lit/${folder})
endforeach()

nc_add_subdirectories()
