// Records as an OTLP/HTTP logs request, in its JSON encoding.
#pragma once

#include "proxy/audit/record_view.hpp"

namespace postern {

class OtlpBatch {
 public:
  void add(const RecordView& record, const std::map<std::string, std::string>& labels);
  std::size_t records() const { return records_; }
  std::size_t bytes() const { return log_records_.size(); }
  std::string request(std::string_view node) const;

 private:
  std::string log_records_;
  std::size_t records_ = 0;
};

}  // namespace postern
