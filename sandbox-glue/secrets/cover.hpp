// Turns the secrets in a file into placeholders.
#pragma once

#include <functional>
#include <optional>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Whose work a file is. Postern can't tell who made one that appeared while a sandbox ran.
// The repository's files are only noted, since the sandbox reads them as they are.
enum class Author { user, unknown, repository };

// The text as the sandbox may see it, or nothing if it holds no secret or is revealed.
using CoverSecrets = std::function<std::optional<std::string>(
    const Path& place, std::string_view text, Author author)>;

// By its name alone, so it is quick: whether a file is worth reading.
bool may_hold_secrets(std::string_view name);
// For the warning about a file that is left as it is.
bool holds_secrets(std::string_view name, std::string_view text);

}  // namespace postern::view
