// The input is a deny list's file.
#include "proxy/policy/sets/deny_list.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/policy/policy.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const auto hosts = parse_deny_list(input, "list");
  if (!hosts) {
    const std::string& message = hosts.error().message;
    ensure(message.starts_with("list:") && printable(message, SIZE_MAX) == message,
           "an error names the file, and is safe to print");
    return;
  }
  const auto reads_alike = [&hosts](std::string_view text) {
    return parse_deny_list(text, "list").value_or("an error") == *hosts;
  };
  ensure(reads_alike(replace_all(*hosts, " ", "\n")), "its hosts, one on a line, read back");
  ensure(reads_alike(replace_all(input, "\n", "\r\n")), "line ends do not matter");
  ensure(reads_alike(fmt::format("{0}\n{0}", input)), "repeating it changes nothing");

  const auto shared = SharedRules::of({.deny_list = DenyList{"list", "config", *hosts}});
  const Policy policy({.unlisted = Unlisted::learn, .shared = {shared}}, {});
  const auto is_denied = [&policy](const Host& host) {
    const auto decision = policy.decide({{host, 7}}, {});
    const auto* refusal = std::get_if<Refusal>(&decision);
    return refusal != nullptr && refusal->reason == Reason::denied_by_rule;
  };
  auto listed = split(*hosts, ' ');
  listed.pop_back();
  ensure(shared->size() == listed.size(), "the set has each host");
  const auto covers = [&listed](const Host& host) {
    return std::ranges::any_of(listed, [&host, text = host.to_string()](std::string_view entry) {
      return text == entry || (host.name() != nullptr && text.ends_with(fmt::format(".{}", entry)));
    });
  };
  constexpr std::size_t most_probed = 32;
  for (const auto entry : std::span(listed).first(std::min(listed.size(), most_probed))) {
    ensure(is_denied(Host::parse(entry).value()), "a listed host is denied");
    for (const auto& near : {fmt::format("a.{}", entry), fmt::format("a{}", entry),
                             std::string(split_once(entry, '.').second)}) {
      const auto host = Host::parse(near);
      ensure(!host || is_denied(*host) == covers(*host), "so is what lies below it, and no other");
    }
  }
}
