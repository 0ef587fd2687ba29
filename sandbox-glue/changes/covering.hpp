// Keeps real secrets out of what `changes` prints and compares.
#pragma once

#include "sandbox-glue/changes/content.hpp"
#include "sandbox-glue/secrets/project.hpp"

namespace postern::view {

// Of a file that lies, or would lie, at `place`.
std::string covered_text(const ProjectSecrets& secrets, const Path& place, std::string_view text);

bool lacks_a_secret_of(const ProjectSecrets& secrets, const Path& place, std::string_view before,
                       std::string_view after);

// As `describe_difference`. A value that only `after` has is the sandbox's own and is shown, since
// a placeholder could hide a command.
Result<std::string> describe_covered(const ProjectSecrets& secrets, const Path& place,
                                     const std::string& name, Content before, Content after);

}  // namespace postern::view
