// What every fuzz target shares. A target defines `postern::fuzz` and states properties with
// `ensure`.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/core/ensure.hpp"

namespace postern {
void fuzz(std::string_view input);
}

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is one file
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
