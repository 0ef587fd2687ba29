// Other tools' settings. Each fails where it could not keep a restriction.
#pragma once

#include "app/authoring/import_builder.hpp"

namespace postern {

// Claude Code's settings.json.
Result<ImportedPolicy> import_claude_settings(std::string_view text);
// sandbox-runtime's.
Result<ImportedPolicy> import_srt_settings(std::string_view text);
// Hosts, separated by line ends, blanks or commas, with `#` comments. `!` before one denies it.
Result<ImportedPolicy> import_domain_list(std::string_view text);

}  // namespace postern
