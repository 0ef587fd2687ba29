// The bounds of one agent's set-up.
#pragma once

#include "proxy/core/limits.hpp"

namespace postern::limits {

inline constexpr std::size_t setup_files = 20'000;  // with its folders
inline constexpr std::size_t setup_bytes = 256 * kib * kib;
inline constexpr std::size_t setup_file_bytes = 64 * kib * kib;

}  // namespace postern::limits
