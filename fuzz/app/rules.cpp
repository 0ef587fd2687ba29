// The input is a rule as `--allow` takes it.
#include "app/config/config.hpp"
#include "proxy/policy/policy.hpp"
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
  for (const PortRange ports : rule->host.allowed_ports()) {
    ensure(every_port.contains(ports) && ports.first <= ports.last, "ports are in order");
    const Rule exact{{rule->host.host, false, ports}};
    for (const int port : {ports.first - 1, +ports.first, +ports.last, ports.last + 1}) {
      ensure(allows_destination(exact, {exact.host.host, static_cast<std::uint16_t>(port)}) ==
                 (port >= ports.first && port <= ports.last),
             "a range covers its ends, and nothing beyond");
    }
  }
  const Config config{
      .network = {.grantable = {Cidr::parse("0.0.0.0/0").value(), Cidr::parse("::/0").value()}}};
  const auto listed = parse_policy("allow:\n  - " + line + "\n", "policy", config);
  ensure(listed && listed->allow.size() == 1 && describe(listed->allow.front()) == line,
         "a described rule can be pasted into a config");
}

}  // namespace postern
