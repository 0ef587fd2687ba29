// The input is a rule as `--allow` takes it.
#include "app/config/config.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  const auto rule = parse_rule(input, "--allow");
  if (!rule) {
    ensure(rule.error().message.starts_with("--allow: "), "an error names its source");
    return;
  }
  const auto line = describe(*rule);
  const auto again = parse_rule(line, "--allow");
  ensure(again && *again == *rule, "a described rule reads back as itself");
  const Config config{
      .network = {.grantable = {Cidr::parse("0.0.0.0/0").value(), Cidr::parse("::/0").value()}}};
  const auto listed = parse_policy("allow:\n  - " + line + "\n", "policy", config);
  ensure(listed && listed->allow.size() == 1 && describe(listed->allow.front()) == line,
         "a described rule can be pasted into a config");
}

}  // namespace postern
