// The input is tried as a file in each format that `import` reads.
#include "app/authoring/import_formats.hpp"
#include "app/config/config.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  for (const auto convert : {import_domain_list, import_srt_settings, import_claude_settings}) {
    const auto imported = convert(input);
    if (!imported) {
      ensure(!imported.error().message.empty(), "an error says why");
      continue;
    }
    for (const Rule& rule : imported->draft.policy.allow) {
      ensure(!rule.host.wildcard || rule.host.host.to_string().contains('.'),
             "no top-level domain is allowed");
      ensure(parse_rule(describe(rule), "--allow").has_value(), "each rule can be read back");
    }
  }
}

}  // namespace postern
