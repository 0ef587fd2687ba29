// Guesses at what is secret.
#pragma once

#include <string_view>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Whether the text has a URL with a password, or with a user name that looks like a token.
bool has_url_with_secret(std::string_view text);
// Goes by the name alone.
bool may_be_secret(std::string_view name);
// For a file that `may_be_secret`. It reads the file where the name is not enough.
bool is_likely_secret(const Path& file);

}  // namespace postern::view
