#include "proxy/wire/dns.hpp"

#include "proxy/core/text.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const auto query = parse_dns_query(input);
  if (!query) return;
  ensure(query->name.has_value() == (query->status == DnsStatus::ok), "only ok comes with a name");
  if (query->name) {
    std::string labels;
    for (const auto label : split(query->name->to_string(), '.')) {
      labels.append(1, static_cast<char>(label.size())).append(label);
    }
    ensure(to_lower(query->question).starts_with(labels + '\0'), "the name is the one asked for");
  }

  auto reply = write_dns_reply(*query, query->status, IpAddress::from_v4(0xc6120001));
  ensure(reply.size() <= 512 && reply.size() <= input.size() + 16, "a reply is small");
  ensure(!parse_dns_query(reply), "a reply gets no reply");
  if (query->question.empty()) return;

  reply[2] = static_cast<char>(reply[2] & 0x7f);  // makes it a query
  const auto again = parse_dns_query(reply);
  ensure(again && again->id == query->id && again->question == query->question &&
             again->name == query->name && again->wants_ipv4 == query->wants_ipv4,
         "a reply repeats the question");
}
