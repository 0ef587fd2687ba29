// Records as an OTLP/HTTP logs request, in its JSON encoding.
#pragma once

#include "proxy/audit/record_view.hpp"

namespace postern {

class OtlpBatch {
 public:
  void add(const RecordView& record, const std::map<std::string, std::string>& labels);
  std::size_t records() const { return records_; }
  std::size_t bytes() const { return log_records_.size(); }
  // The `log.record.uid` of the last record.
  const std::string& last_uid() const { return last_uid_; }
  std::string request(std::string_view node) const;

 private:
  std::string log_records_;
  std::string last_uid_;
  std::size_t records_ = 0;
};

}  // namespace postern
