# What `cmake --install`, the .deb and the Python wheel hold. docs/install.md lists the files.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The programs look for the op definitions in ../share/ncc, so these two folders are fixed.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ncc)
set_target_properties(ncc ncc-opt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_custom_target(installable DEPENDS ncc ncc-opt ncc-run NcCApi)
install(TARGETS ncc EXPORT Runtime DESTINATION bin)
install(TARGETS ncc-opt ncc-run DESTINATION bin)
install(PROGRAMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ncc-lit DESTINATION bin)
install(DIRECTORY dialect DESTINATION share/ncc FILES_MATCHING PATTERN *.td)

if(SKBUILD)
  # A wheel cannot hold links, so the library goes in under one name.
  install(TARGETS NcCApi LIBRARY DESTINATION lib NAMELINK_SKIP)
  # One file of each library that is compiled or linked in, to find its licence by.
  set(built_in ${LLD_ELF})
  foreach(header CLI/CLI.hpp nlohmann/json.hpp utf8cpp/utf8.h xxhash.h)
    find_file(NC_HEADER_${header} ${header})
    if(NC_HEADER_${header})
      list(APPEND built_in ${NC_HEADER_${header}})
    endif()
  endforeach()
  install(CODE "set(NC_BUILT_IN \"${built_in}\")")
  install(SCRIPT cmake/BundleLibraries.cmake)
  return()
endif()

set_target_properties(NcCApi PROPERTIES EXPORT_NAME runtime)
install(TARGETS NcCApi EXPORT Runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/capi/ncc.h TYPE INCLUDE)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/ncc)
set_target_properties(NcDialect PROPERTIES EXPORT_NAME dialect)
set_target_properties(NcFrontend PROPERTIES EXPORT_NAME frontend)
set_target_properties(NcModels PROPERTIES EXPORT_NAME models)
target_compile_features(NcDialect INTERFACE cxx_std_20)
install(TARGETS NcDialect NcFrontend NcModels EXPORT Frontend
        ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/ncc INCLUDES DESTINATION ${headers})
install(DIRECTORY dialect frontend models ${PROJECT_BINARY_DIR}/generated/dialect
        DESTINATION ${headers} FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN examples EXCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ncc)
install(EXPORT Runtime NAMESPACE ncc:: FILE nccRuntime.cmake DESTINATION ${package})
install(EXPORT Frontend NAMESPACE ncc:: FILE nccFrontend.cmake DESTINATION ${package})
configure_package_config_file(cmake/nccConfig.cmake.in exported/nccConfig.cmake
                              INSTALL_DESTINATION ${package})
write_basic_package_version_file(exported/nccConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/exported/ DESTINATION ${package})

install(DIRECTORY models DESTINATION share/ncc
        FILES_MATCHING PATTERN *.mlir PATTERN *.json PATTERN *.pdll)
install(DIRECTORY examples DESTINATION share/ncc)
install(DIRECTORY docs TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

foreach(program ncc ncc-run)
  install(FILES harness/commands/completion/ncc.bash DESTINATION share/bash-completion/completions
          RENAME ${program})
  install(FILES harness/commands/completion/ncc.fish DESTINATION share/fish/vendor_completions.d
          RENAME ${program}.fish)
endforeach()
# Debian's zsh searches the first folder below /usr, and the second below /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES harness/commands/completion/ncc.zsh DESTINATION share/zsh/${folder} RENAME _ncc)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ncc developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MLIR compiler for the training steps of language models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "ncc traces, differentiates and fuses a model, generates all of its kernels,
and trains it with a small runtime. This package holds the programs, the C API,
the C++ frontend and the example models.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# For the chat templates of Hugging Face's tokenizers.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-jinja2)
# For --rules, for building against the frontend, and for ncc-lit.
set(llvm ${LLVM_VERSION_MAJOR})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "mlir-${llvm}-tools, libmlir-${llvm}-dev, llvm-${llvm}-dev, llvm-${llvm}-tools")
set(CPACK_STRIP_FILES ON)
include(CPack)
