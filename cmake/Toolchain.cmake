set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -fno-plt")

option(POSTERN_WERROR "Treat warnings as errors" OFF)
option(POSTERN_LIBFUZZER "Link the fuzz targets with libFuzzer (needs Clang)" OFF)
option(POSTERN_COVERAGE "Count the branches that are taken (needs Clang)" OFF)
option(POSTERN_UNITY "Compile each layer's sources in batches" OFF)
option(POSTERN_PCH "Precompile the headers that unit tests share (pays with Clang only)" OFF)
set(POSTERN_SANITIZE "" CACHE STRING "The value of -fsanitize=")

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let checkouts in different places share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

# Designated initialisers leave members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wconversion -Wimplicit-fallthrough -Wnon-virtual-dtor
                    -Wno-missing-field-initializers $<$<BOOL:${POSTERN_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlap inside std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND POSTERN_UNITY)
  # GCC takes an included source for a header, where anonymous namespaces would be a mistake.
  add_compile_options(-Wno-subobject-linkage)
endif()

add_compile_options(-fPIE -fstack-protector-strong -fstack-clash-protection)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options("$<$<CONFIG:Release>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
add_link_options(-pie LINKER:-z,relro,-z,now,--as-needed)

if(POSTERN_SANITIZE)
  add_compile_options(-fsanitize=${POSTERN_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${POSTERN_SANITIZE})
endif()

if(POSTERN_COVERAGE)
  # The path is compiled in, since the proxy has no environment. With %c a process maps its counters
  # onto the file before `main`, so it loses none by being confined or killed. With %m all processes
  # of one program share that file.
  set(profiling -fprofile-instr-generate=${PROJECT_BINARY_DIR}/profiles/%c%m.profraw)
  add_compile_options(${profiling} -fcoverage-mapping -fprofile-update=atomic
                      "SHELL:-mllvm -runtime-counter-relocation")
  add_link_options(${profiling})
endif()
