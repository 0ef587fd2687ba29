# The benchmark's load generator shares no code with the proxy that it checks, and is built only
# when it is asked for. Its sources compile as one unit.
file(GLOB load_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/load/*.cpp)
add_executable(postern-load EXCLUDE_FROM_ALL ${load_sources})
target_link_libraries(postern-load PRIVATE OpenSSL::SSL PkgConfig::nghttp2)
set_target_properties(postern-load PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(postern-load PRIVATE -Wno-subobject-linkage)
endif()
