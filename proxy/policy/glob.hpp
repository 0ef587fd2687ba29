#pragma once

#include <string_view>

namespace postern {

// `*` stays within a segment, `**` crosses them, and `/**/` also matches one slash. Nothing is
// decoded, and letter case counts.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace postern
