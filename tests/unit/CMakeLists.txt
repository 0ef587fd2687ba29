find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
else()
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
endif()

if(POSTERN_PCH)
  file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
  add_library(unit_headers OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(unit_headers PRIVATE fmt::fmt Boost::json Catch2::Catch2)
  target_precompile_headers(
    unit_headers PRIVATE <algorithm> <chrono> <coroutine> <expected> <filesystem> <functional> <map>
    <memory> <optional> <variant> <boost/json/value.hpp> <fmt/core.h> catch.hpp)
endif()

set_property(SOURCE broker/config_schema_test.cpp PROPERTY COMPILE_DEFINITIONS
             POSTERN_CONFIG_SCHEMA="${PROJECT_SOURCE_DIR}/configs/config.schema.json")

# One program per layer, unit_NAME, from the directory of that name.
add_custom_target(unit_tests)
file(GLOB layers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(layer ${layers})
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(unit_${layer} EXCLUDE_FROM_ALL ${sources})
    target_include_directories(unit_${layer} PRIVATE .)
    target_compile_options(unit_${layer} PRIVATE -O0 -U_FORTIFY_SOURCE)
    target_link_libraries(unit_${layer} PRIVATE postern_${layer} catch_main PkgConfig::seccomp)
    if(POSTERN_PCH)
      target_precompile_headers(unit_${layer} REUSE_FROM unit_headers)
    endif()
    add_dependencies(unit_tests unit_${layer})
  endif()
endforeach()
if(TARGET catch_main AND Catch2_VERSION VERSION_LESS 3)
  target_compile_options(catch_main PRIVATE -O0 -U_FORTIFY_SOURCE)
endif()
