// Records as other tools take them.
#pragma once

#include "proxy/audit/record_view.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/tokens.hpp"

namespace postern {

// What a record's session says about it.
struct SessionContext {
  std::string node;
  std::map<std::string, std::string> labels;
};

enum class Concern { none, refusal, evasion };  // a failure counts as a refusal
Concern concern_of(const RecordView& record);
bool is_evasion(const RecordView& record);
// What a `close` says that its flow spent.
Tokens tokens_of(const RecordView& record);

// Each ends in CRLF.
std::string csv_header();
std::string csv_row(const RecordView& record);

// `decision` is that of the record's flow, for a `close` or `progress`, or null.
json::object ocsf_event(const RecordView& record, const RecordView* decision,
                        const SessionContext& session);

}  // namespace postern
