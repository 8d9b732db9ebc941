# Libraries that the build needs. pip supplies them as build requirements. Otherwise the system's are
# used, and a missing one is downloaded; -DFETCHCONTENT_SOURCE_DIR_OARLOCK_<NAME>=FOLDER names an
# unpacked release to use in place of the download.

# Sets `out` to the folder of a release. None of its build files run.
function(oarlock_fetch out name)
  set(fmt fmtlib/fmt 9.1.0 5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
  set(json nlohmann/json v3.11.2 d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
  set(zlib madler/zlib v1.3.1 17e88863f3600672ab49182f217281b6fc4d3c762bde361935e436a95214d05c)
  list(POP_FRONT ${name} repository tag hash)
  message(STATUS "No ${name} is installed: using ${repository} ${tag}")
  include(FetchContent)
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  FetchContent_Declare(oarlock_${name} SOURCE_SUBDIR none TLS_VERIFY ON URL_HASH SHA256=${hash}
    URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz)
  FetchContent_MakeAvailable(oarlock_${name})
  set(${out} ${oarlock_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Sets `out` to the include folder that holds `header`. The suffixes are those of the Python packages.
function(oarlock_find_headers out header name)
  find_path(${out} ${header} PATH_SUFFIXES cmeel.prefix/include nlohmann_json/include)
  if(NOT ${out})
    oarlock_fetch(release ${name})
    set(${out} ${release}/include PARENT_SCOPE)
  endif()
endfunction()

# Sets `out` to a target that gives zlib.
function(oarlock_find_zlib out)
  if(SKBUILD)
    find_path(ZLIB_INCLUDE_DIR zlib.h PATH_SUFFIXES cmeel.prefix/include)
    find_library(ZLIB_LIBRARY z PATH_SUFFIXES cmeel.prefix/lib64 cmeel.prefix/lib)
  endif()
  find_package(ZLIB QUIET)
  if(ZLIB_FOUND)
    set(${out} ZLIB::ZLIB PARENT_SCOPE)
    return()
  endif()
  oarlock_fetch(release zlib)
  file(GLOB sources ${release}/*.c)
  add_library(oarlock_zlib STATIC ${sources})
  target_include_directories(oarlock_zlib SYSTEM PUBLIC ${release})
  target_compile_definitions(oarlock_zlib PUBLIC Z_HAVE_UNISTD_H)
  target_compile_options(oarlock_zlib PRIVATE -w)
  set_target_properties(oarlock_zlib PROPERTIES UNITY_BUILD OFF)
  set(${out} oarlock_zlib PARENT_SCOPE)
endfunction()
