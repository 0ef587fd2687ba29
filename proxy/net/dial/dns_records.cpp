#include "proxy/net/dial/dns_records.hpp"

// What replaces the older calls came after the release that Debian 12 has.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <netdb.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

std::string_view as_chars(const unsigned char* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// One record's data. It is of no use once a part could not be written.
class RecordData {
 public:
  RecordData& number(std::uint64_t value, std::size_t width) {
    append_number(value, width, bytes_);
    return *this;
  }
  RecordData& bytes(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  RecordData& counted(std::string_view text) {
    sound_ = sound_ && text.size() <= UINT8_MAX;
    return number(text.size(), 1).bytes(text);
  }
  RecordData& counted(const unsigned char* text) {
    return counted(reinterpret_cast<const char*>(text));
  }
  RecordData& name(std::string_view text) {
    if (!text.empty() && text != ".") {
      const auto parsed = Hostname::parse(text);
      sound_ = sound_ && parsed;
      if (!parsed) return *this;
      for (const auto label : split(parsed->to_string(), '.')) counted(label);
    }
    return number(0, 1);
  }
  void add_to(DnsRecords& records) const {
    if (sound_) records.data.push_back(bytes_);
  }

 private:
  std::string bytes_;
  bool sound_ = true;
};

class RecordReader {
 public:
  RecordReader(std::string_view reply, DnsRecords& records)
      : reply_(reinterpret_cast<const unsigned char*>(reply.data())),
        size_(static_cast<int>(reply.size())),
        records_(records) {}

  // Gives c-ares's status.
  int read(DnsType type) {
    switch (type) {
      case DnsType::srv:
        return each(ares_parse_srv_reply, [](const ares_srv_reply& srv, RecordData& data) {
          data.number(srv.priority, 2).number(srv.weight, 2).number(srv.port, 2).name(srv.host);
        });
      case DnsType::mx:
        return each(ares_parse_mx_reply, [](const ares_mx_reply& mx, RecordData& data) {
          data.number(mx.priority, 2).name(mx.host);
        });
      case DnsType::naptr:
        return each(ares_parse_naptr_reply, [](const ares_naptr_reply& rule, RecordData& data) {
          data.number(rule.order, 2).number(rule.preference, 2).counted(rule.flags);
          data.counted(rule.service).counted(rule.regexp).name(rule.replacement);
        });
      case DnsType::caa:
        return each(ares_parse_caa_reply, [](const ares_caa_reply& caa, RecordData& data) {
          data.number(static_cast<std::uint8_t>(caa.critical), 1);
          data.counted(as_chars(caa.property, caa.plength)).bytes(as_chars(caa.value, caa.length));
        });
      case DnsType::txt:
        return texts();
      case DnsType::soa:
        return start_of_authority();
      case DnsType::ns:
        return name_servers();
      case DnsType::cname:
        return canonical_name();
      default:
        return ARES_ENODATA;
    }
  }

 private:
  template <class Record, class Write>
  int each(int (*parse)(const unsigned char*, int, Record**), const Write& write) {
    Record* first = nullptr;
    const int status = parse(reply_, size_, &first);
    const CPtr<Record, ares_free_data> owned(first);
    for (const Record* record = first; record != nullptr; record = record->next) {
      RecordData data;
      write(*record, data);
      data.add_to(records_);
    }
    return status;
  }

  // One record may have several strings.
  int texts() {
    ares_txt_ext* first = nullptr;
    const int status = ares_parse_txt_reply_ext(reply_, size_, &first);
    const CPtr<ares_txt_ext, ares_free_data> owned(first);
    RecordData data;
    for (const auto* text = first; text != nullptr; text = text->next) {
      data.counted(as_chars(text->txt, text->length));
      if (text->next == nullptr || text->next->record_start != 0) {
        std::exchange(data, {}).add_to(records_);
      }
    }
    return status;
  }

  int start_of_authority() {
    ares_soa_reply* soa = nullptr;
    const int status = ares_parse_soa_reply(reply_, size_, &soa);
    const CPtr<ares_soa_reply, ares_free_data> owned(soa);
    if (soa == nullptr) return status;
    RecordData data;
    // A mailbox may have what no host name has.
    data.name(soa->nsname).name(Hostname::parse(soa->hostmaster) ? soa->hostmaster : "");
    for (const auto value : {soa->serial, soa->refresh, soa->retry, soa->expire, soa->minttl}) {
      data.number(value, 4);
    }
    data.add_to(records_);
    return status;
  }

  int name_servers() {
    hostent* found = nullptr;
    const int status = ares_parse_ns_reply(reply_, size_, &found);
    const CPtr<hostent, ares_free_hostent> owned(found);
    if (found == nullptr) return status;
    for (char** name = found->h_aliases; *name != nullptr; ++name) {
      RecordData().name(*name).add_to(records_);
    }
    return status;
  }

  int canonical_name() {
    hostent* found = nullptr;
    const int status = ares_parse_a_reply(reply_, size_, &found, nullptr, nullptr);
    const CPtr<hostent, ares_free_hostent> owned(found);
    if (found != nullptr && found->h_name != nullptr && found->h_aliases != nullptr &&
        found->h_aliases[0] != nullptr) {
      RecordData().name(found->h_name).add_to(records_);
    }
    return status;
  }

  const unsigned char* reply_;
  int size_;
  DnsRecords& records_;
};

}  // namespace

Result<DnsRecords> read_dns_records(DnsType type, std::string_view untrusted) {
  if (untrusted.size() > dns_stream_bytes) return fail("the resolver's reply is too long");
  DnsRecords records;
  const int status = RecordReader(untrusted, records).read(type);
  if (status != ARES_SUCCESS && status != ARES_ENODATA) {
    return fail("{}", to_lower(ares_strerror(status)));
  }
  return records;
}

}  // namespace postern
