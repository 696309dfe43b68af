# The tests are in python/tests. Python cannot load a library that needs a sanitizer's runtime.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "sanitize")
  add_test(NAME python COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-python -q)
  # It is the longest test, so it starts first.
  set_tests_properties(python PROPERTIES ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} COST 1000)
endif()
