# postern-guest runs in guests that have none of our libraries, so it is static, and takes neither
# the sanitizers nor a layer. Its sources compile as one unit.
file(GLOB guest_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sandbox-glue/guest/*.cpp)
add_executable(
  postern-guest ${guest_sources} sandbox-glue/network/netlink.cpp sandbox-glue/network/nftables.cpp
                sandbox-glue/network/routing.cpp)
target_include_directories(postern-guest PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(postern-guest PRIVATE POSTERN_VERSION="${PROJECT_VERSION}"
                                                 "FMT_STATIC_THOUSANDS_SEPARATOR=','")
target_compile_options(postern-guest PRIVATE -Os -g0 -fno-sanitize=all -ffunction-sections)
target_link_libraries(postern-guest PRIVATE fmt::fmt-header-only Threads::Threads)
set_target_properties(
  postern-guest PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                           LINK_OPTIONS "-static-pie;-s;LINKER:--gc-sections,-z,relro,-z,now")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(postern-guest PRIVATE -Wno-subobject-linkage)
endif()
if(POSTERN_COVERAGE)
  target_compile_options(postern-guest PRIVATE -fno-profile-instr-generate -fno-coverage-mapping)
endif()
