// The secrets in commands, programs and prose, which have no format that names their values.
#pragma once

#include "sandbox-glue/secrets/find.hpp"

namespace postern::view {

// Stricter than `looks_random`, which also holds for a long name in camel case and for many a path.
bool looks_like_key(std::string_view value);

// What stands before a value and how it looks must both say that it is a key, since replacing
// anything else would break a program. In the order of the text, and none overlaps another.
std::vector<FoundSecret> secrets_in_free_text(std::string_view text);

// Adds those that overlap none of `secrets`, and keeps the order of the text.
void add_other_secrets(std::vector<FoundSecret>& secrets, std::vector<FoundSecret> others);

}  // namespace postern::view
