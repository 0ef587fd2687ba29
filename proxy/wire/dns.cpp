#include "proxy/wire/dns.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

constexpr std::size_t header_bytes = 12;
constexpr std::size_t max_label_bytes = 63;  // a larger count marks a pointer or a reserved form
constexpr std::size_t max_name_bytes = 255;
constexpr std::uint16_t class_internet = 1;
constexpr std::uint16_t pointer_to_question = 0xc000 | header_bytes;
constexpr std::uint32_t answer_seconds = 60;

namespace flag {
constexpr std::uint32_t reply = 0x8000;
constexpr std::uint32_t opcode = 0x7800;
constexpr std::uint32_t authoritative = 0x0400;
constexpr std::uint32_t truncated = 0x0200;
constexpr std::uint32_t recursion_desired = 0x0100;
constexpr std::uint32_t recursion_available = 0x0080;
}  // namespace flag

struct AnsweredType {
  DnsType type;
  std::string_view looked_up_as;
};
constexpr auto answered_types = std::to_array<AnsweredType>({{DnsType::a, ""},
                                                             {DnsType::aaaa, ""},
                                                             {DnsType::ns, "NS"},
                                                             {DnsType::cname, "CNAME"},
                                                             {DnsType::soa, "SOA"},
                                                             {DnsType::mx, "MX"},
                                                             {DnsType::txt, "TXT"},
                                                             {DnsType::srv, "SRV"},
                                                             {DnsType::naptr, "NAPTR"},
                                                             {DnsType::caa, "CAA"}});

// A dot inside a label, or Unicode, would make two names on the wire into one host name.
bool is_plain(std::string_view label) {
  return std::ranges::none_of(label, [](unsigned char c) { return c == '.' || c >= 0x80; });
}

DnsStatus read_question(std::string_view section, DnsQuery& query) {
  ByteReader reader(section);
  std::string dotted;
  bool plain = true;
  for (auto label = reader.counted(1); !label.empty(); label = reader.counted(1)) {
    if (label.size() > max_label_bytes || reader.position() >= max_name_bytes) {
      return DnsStatus::format_error;
    }
    plain = plain && is_plain(label);
    dotted.append(label).push_back('.');
  }
  const auto type = reader.u16();
  const auto record_class = reader.u16();
  if (!reader.ok()) return DnsStatus::format_error;
  query.question = section.substr(0, reader.position());
  for (const auto& known : answered_types) {
    if (static_cast<std::uint16_t>(known.type) == type && record_class == class_internet) {
      query.type = known.type;
    }
  }
  if (!plain) return DnsStatus::no_such_name;

  auto name = Hostname::parse(dotted);
  if (!name) return DnsStatus::no_such_name;
  query.name = std::move(*name);
  return DnsStatus::ok;
}

std::string reply_head(const DnsQuery& query, std::uint32_t flags, std::size_t answers) {
  std::string reply;
  append_number(query.id, 2, reply);
  append_number(flag::reply | flag::authoritative | flag::recursion_available |
                    (query.flags & (flag::opcode | flag::recursion_desired)) | flags,
                2, reply);
  append_number(query.question.empty() ? 0 : 1, 2, reply);
  append_number(answers, 2, reply);
  append_number(0, 4, reply);  // no authority records and no additional ones
  return reply + query.question;
}

}  // namespace

std::string_view looked_up_as(DnsType type) {
  const auto* found = std::ranges::find(answered_types, type, &AnsweredType::type);
  return found == answered_types.end() ? "" : found->looked_up_as;
}

std::optional<DnsQuery> parse_dns_query(std::string_view message) {
  if (message.size() < header_bytes) return std::nullopt;
  ByteReader header(message);
  DnsQuery query;
  query.id = header.u16();
  query.flags = header.u16();
  const auto questions = header.u16();
  if ((query.flags & flag::reply) != 0) return std::nullopt;

  // Whatever follows the question, such as an EDNS record, changes no answer.
  if ((query.flags & flag::opcode) != 0) {
    query.status = DnsStatus::not_implemented;
  } else if (questions != 1 || message.size() > limits::dns_message_bytes) {
    query.status = DnsStatus::format_error;
  } else {
    query.status = read_question(message.substr(header_bytes), query);
  }
  return query;
}

std::string write_dns_reply(const DnsQuery& query, DnsStatus status,
                            std::optional<IpAddress> address) {
  DnsRecords records{status};
  if (address && status == DnsStatus::ok &&
      query.type == (address->is_v4() ? DnsType::a : DnsType::aaaa)) {
    const auto& bytes = address->bytes();
    records.data.emplace_back(address->is_v4() ? bytes.end() - 4 : bytes.begin(), bytes.end());
  }
  return write_dns_reply(query, records, dns_datagram_bytes);
}

std::string write_dns_reply(const DnsQuery& query, const DnsRecords& records, std::size_t room) {
  const auto status = static_cast<std::uint32_t>(records.status);
  std::string reply = reply_head(query, status, records.data.size());
  for (const std::string& data : records.data) {
    append_number(pointer_to_question, 2, reply);
    append_number(static_cast<std::uint16_t>(query.type), 2, reply);
    append_number(class_internet, 2, reply);
    append_number(answer_seconds, 4, reply);
    append_number(data.size(), 2, reply);
    reply += data;
    if (reply.size() > room) return reply_head(query, status | flag::truncated, 0);
  }
  return reply;
}

}  // namespace postern
