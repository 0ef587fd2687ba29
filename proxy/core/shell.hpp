#pragma once

#include <string>
#include <string_view>

namespace postern {

// The text as one word of a shell's command line, quoted only if it has to be.
std::string shell_word(std::string_view text);

}  // namespace postern
