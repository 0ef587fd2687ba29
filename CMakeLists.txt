cmake_minimum_required(VERSION 3.22)
project(postern VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# Lowest first. A layer can include only itself and what it names under USES.
postern_layer(core proxy/core USES fmt::fmt Boost::json OpenSSL::Crypto PkgConfig::idn2)
postern_layer(wire proxy/wire USES postern_core ZLIB::ZLIB PkgConfig::nghttp2)
postern_layer(policy proxy/policy USES postern_wire PkgConfig::psl)
postern_layer(audit proxy/audit USES postern_policy)
postern_layer(net proxy/net USES postern_audit OpenSSL::SSL PkgConfig::cares Threads::Threads)
postern_layer(session proxy/session USES postern_net)
postern_layer(flow proxy/flow USES postern_session)
postern_layer(broker broker USES postern_flow)
postern_layer(sandbox sandbox-glue USES postern_flow PkgConfig::seccomp)
postern_layer(app app USES postern_broker postern_sandbox PkgConfig::yaml CLI11::CLI11)
target_compile_definitions(postern_app PRIVATE POSTERN_VERSION="${PROJECT_VERSION}")

add_executable(postern app/main.cpp)
target_link_libraries(postern PRIVATE postern_app)

option(POSTERN_TESTS "Build the unit tests and the fuzz targets" ON)
if(POSTERN_TESTS)
  add_subdirectory(tests/unit)
  add_subdirectory(fuzz)
endif()
