# Runs at the end of a wheel's install. It copies into lib/ the shared libraries that the installed
# files load, but for those that every manylinux system has, and their licences into licenses/.
# They keep their names, so that a pass plugin shares the compiler's MLIR and loads no second one.

set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(REAL_PATH ${prefix} prefix)
set(manylinux "/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\\+\\+|z)\\.so[.0-9]*)$")

# Sets OUTPUT to the libraries that the loader takes from outside the prefix.
function(find_outside_libraries output)
  file(GLOB binaries ${prefix}/bin/* ${prefix}/lib/libncc*)
  list(FILTER binaries EXCLUDE REGEX "/ncc-lit$")
  execute_process(COMMAND ldd ${binaries} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  if(listing MATCHES "([^\t ]+) => not found")
    message(FATAL_ERROR "Cannot bundle ${CMAKE_MATCH_1}, which the loader does not find")
  endif()
  string(REGEX MATCHALL "=> [^\n]+ \\(" paths "${listing}")
  list(TRANSFORM paths REPLACE "^=> (.+) \\($" "\\1")
  list(FILTER paths EXCLUDE REGEX ${manylinux})
  list(REMOVE_DUPLICATES paths)
  set(outside)
  foreach(path ${paths})
    cmake_path(IS_PREFIX prefix ${path} NORMALIZE isInside)
    if(NOT isInside)
      list(APPEND outside ${path})
    endif()
  endforeach()
  set(${output} ${outside} PARENT_SCOPE)
endfunction()

# Copies the licence of the Debian package that holds FILE, and notes where its source is.
function(bundle_licence file)
  # With a merged /usr, dpkg knows a file by only one of its two paths.
  file(REAL_PATH ${file} real)
  string(REGEX REPLACE "^/usr" "*" pattern ${real})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  if(NOT owner MATCHES "^([^:, ]+)(:[a-z0-9]+)?[:,] ")
    message(WARNING "No Debian package holds ${file}: add its licence before you share this wheel")
    return()
  endif()
  set(package ${CMAKE_MATCH_1})
  execute_process(COMMAND dpkg-query --show --showformat "\${source:Package} \${source:Version}"
                          ${package}${CMAKE_MATCH_2} OUTPUT_VARIABLE source)
  cmake_path(GET file FILENAME name)
  file(APPEND ${prefix}/licenses/README "${name}: ${package}.copyright, from ${source}\n")
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${prefix}/licenses/${package}.copyright)
  else()
    message(WARNING "${package} has no copyright file: add its licence before you share this wheel")
  endif()
endfunction()

file(WRITE ${prefix}/licenses/README
     "Others' code in this package, with its licence and its Debian source package. The shared\n"
     "libraries are unmodified, and may be replaced. common-licenses/ has the texts that they cite.\n\n")
find_outside_libraries(libraries)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  if(NOT EXISTS ${prefix}/lib/${name})
    message(STATUS "Bundling: ${library}")
    file(COPY_FILE ${library} ${prefix}/lib/${name})
    bundle_licence(${library})
  endif()
endforeach()
foreach(file ${NC_BUILT_IN})
  bundle_licence(${file})
endforeach()
file(GLOB texts /usr/share/common-licenses/*)
foreach(text ${texts})
  if(NOT IS_SYMLINK ${text})
    file(COPY ${text} DESTINATION ${prefix}/licenses/common-licenses)
  endif()
endforeach()

# A library with a search path of its own does not inherit that of the program.
find_outside_libraries(libraries)
if(libraries)
  message(WARNING "This wheel still loads these from the system: ${libraries}")
endif()
