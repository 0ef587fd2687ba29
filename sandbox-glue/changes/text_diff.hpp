// Differences between versions of a file: shown, and merged.
#pragma once

#include "sandbox-glue/changes/content.hpp"

namespace postern::view {

// Keeps line ends and tabs. Any other byte that is not printable ASCII becomes `\xNN`.
std::string printable_lines(std::string_view text);

// A unified diff that is safe for a terminal. `name` must be safe already.
Result<std::string> describe_difference(const std::string& name, const Content& before,
                                        const Content& after);

// Nothing if the two edits of `base` collide.
Result<std::optional<std::string>> merge_texts(std::string_view base, std::string_view one,
                                               std::string_view other);
// The same by setting, since git adds the lines of both sides in one place.
std::optional<std::string> merge_git_settings(std::string_view base, std::string_view one,
                                              std::string_view other);

}  // namespace postern::view
