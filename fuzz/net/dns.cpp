#include "proxy/wire/dns.hpp"

#include "proxy/core/text.hpp"
#include "proxy/net/dial/dns_records.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "target.hpp"

namespace postern {
namespace {

// The input as a real resolver's reply.
void check_records(std::string_view input, DnsType type) {
  const auto records = read_dns_records(type, input);
  if (!records) return;
  DnsQuery query{.question = std::string("\1a\4test\0", 8), .type = type};
  append_number(static_cast<std::uint16_t>(type), 2, query.question);
  append_number(1, 2, query.question);
  ensure(write_dns_reply(query, *records, dns_datagram_bytes).size() <= dns_datagram_bytes,
         "a reply fits its datagram");
  const auto reply = write_dns_reply(query, *records, dns_stream_bytes);
  ensure(reply.size() <= dns_stream_bytes, "a reply fits its frame");

  ByteReader reader(reply);
  reader.bytes(6);
  const auto answers = reader.u16();
  ensure(reader.number(4) == 0, "there are only answers");
  reader.bytes(query.question.size());
  for (unsigned at = 0; at < answers; ++at) {
    reader.bytes(2);
    ensure(reader.u16() == static_cast<std::uint16_t>(type),
           "each has the type that was asked for");
    reader.bytes(6);
    reader.counted(2);
  }
  ensure(reader.read_exactly(), "the reply is its records");
  if (answers == 0 || (type != DnsType::srv && type != DnsType::mx && type != DnsType::txt)) return;
  const auto again = read_dns_records(type, reply);
  ensure(again && again->data == records->data, "what was written reads the same");
}

}  // namespace
}  // namespace postern

void postern::fuzz(std::string_view input) {
  for (const auto type : {DnsType::ns, DnsType::cname, DnsType::soa, DnsType::mx, DnsType::txt,
                          DnsType::srv, DnsType::naptr, DnsType::caa}) {
    check_records(input, type);
  }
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
             again->name == query->name && again->type == query->type,
         "a reply repeats the question");
}
