#include "app/audit/filter.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::vector<std::string> with_reason_kinds_expanded(const std::vector<std::string>& reasons) {
  static const std::map<std::string_view, ReasonKind> kinds{{"policy", ReasonKind::policy},
                                                            {"evasion", ReasonKind::evasion},
                                                            {"failure", ReasonKind::failure}};
  std::vector<std::string> codes;
  for (const auto& word : reasons) {
    const auto kind = kinds.find(word);
    if (kind == kinds.end()) {
      codes.push_back(word);
      continue;
    }
    for (int number = 0; number <= static_cast<int>(Reason::origin_failed); ++number) {
      const auto reason = static_cast<Reason>(number);
      if (kind_of(reason) == kind->second) codes.emplace_back(code_of(reason));
    }
  }
  return codes;
}

bool term_matches(AuditField field, std::string_view wanted, std::string_view value) {
  if (field == AuditField::host && wanted.starts_with("*."))
    return value.ends_with(wanted.substr(1));
  return value == wanted;
}

}  // namespace

Result<AuditFilter> normalize(AuditFilter filter) {
  for (const auto& label : filter.labels) {
    if (!label.contains('=')) return fail("'{}' is not a label; write KEY=VALUE", printable(label));
  }
  for (const auto& decision : filter.decisions) {
    if (decision == "allow" || decision == "deny") continue;
    return fail("'{}' is not a decision; use allow or deny", printable(decision));
  }
  for (auto& host : filter.hosts) {
    const std::size_t wildcard = host.starts_with("*.") ? 2 : 0;
    const auto parsed = Host::parse(host.substr(wildcard));
    if (!parsed) {
      return fail("'{}' is not a host; write example.com or *.example.com, with no port",
                  printable(host));
    }
    host.replace(wildcard, std::string::npos, parsed->to_string());
  }
  for (auto& address : filter.addresses) {
    const auto parsed = IpAddress::parse(address);
    if (!parsed) return fail("'{}' is not an IP address", printable(address));
    address = parsed->to_string();
  }
  filter.reasons = with_reason_kinds_expanded(filter.reasons);
  filter.text = std::string(trim(filter.text));
  if (filter.text.starts_with('/') && filter.path.empty()) filter.path.swap(filter.text);
  filter.text = to_lower(filter.text);
  return filter;
}

void for_each_term(const RecordView& record,
                   const std::function<void(AuditField, const std::string&)>& visit) {
  using Key = std::pair<std::string_view, AuditField>;
  static constexpr std::array keys{Key{"session_id", AuditField::session_id},
                                   Key{"event", AuditField::event},
                                   Key{"host", AuditField::host},
                                   Key{"other_name", AuditField::host},
                                   Key{"address", AuditField::address},
                                   Key{"decision", AuditField::decision},
                                   Key{"reason", AuditField::reason},
                                   Key{"credential", AuditField::credential}};
  for (const auto& [key, json] : record.members()) {
    const auto* found = std::ranges::find(keys, key, &Key::first);
    if (found == keys.end()) continue;
    const auto value = RecordView::text_of_json(json);
    if (found->second == AuditField::credential) {
      for (const auto name : split(value, ',')) visit(found->second, std::string(name));
    } else {
      visit(found->second, value);
    }
  }
}

std::vector<std::pair<AuditField, const std::vector<std::string>*>> term_lists(
    const AuditFilter& filter) {
  std::vector<std::pair<AuditField, const std::vector<std::string>*>> lists;
  const auto add = [&lists](AuditField field, const std::vector<std::string>& values) {
    if (!values.empty()) lists.emplace_back(field, &values);
  };
  add(AuditField::event, filter.events);
  add(AuditField::host, filter.hosts);
  add(AuditField::address, filter.addresses);
  add(AuditField::decision, filter.decisions);
  add(AuditField::reason, filter.reasons);
  add(AuditField::credential, filter.credentials);
  return lists;
}

void AuditMatcher::note_labels(const std::string& id,
                               const std::map<std::string, std::string>& labels) {
  const auto is_there = [&labels](const std::string& wanted) {
    const auto equals = wanted.find('=');
    const auto found = labels.find(wanted.substr(0, equals));
    return found != labels.end() && found->second == wanted.substr(equals + 1);
  };
  if (std::ranges::all_of(filter_.labels, is_there)) labelled_sessions_.insert(id);
}

bool AuditMatcher::matches(const RecordView& record) {
  if (!filter_.labels.empty() && record.event() == "session") {
    note_labels(record.text("session_id"), record.object("labels"));
  }
  if (filter_.since && record.time() < *filter_.since) return false;
  if (filter_.until && record.time() >= *filter_.until) return false;
  if (!filter_.path.empty() && !record.text("path").contains(filter_.path)) return false;
  return matches_session(record) && matches_terms(record);
}

bool AuditMatcher::matches_session(const RecordView& record) const {
  if (filter_.labels.empty() && filter_.sessions.empty()) return true;
  const auto id = record.text("session_id");
  if (!filter_.labels.empty() && !labelled_sessions_.contains(id)) return false;
  const auto name = record.text("session");
  return filter_.sessions.empty() || std::ranges::any_of(filter_.sessions, [&](const auto& wanted) {
           return wanted == id || wanted == name;
         });
}

bool AuditMatcher::matches_terms(const RecordView& record) const {
  auto unmet = term_lists(filter_);
  bool has_text = filter_.text.empty() || to_lower(record.text("session")).contains(filter_.text);
  if (unmet.empty() && has_text) return true;
  for_each_term(record, [&](AuditField field, const std::string& value) {
    has_text = has_text || to_lower(value).contains(filter_.text);
    std::erase_if(unmet, [&](const auto& list) {
      return list.first == field && std::ranges::any_of(*list.second, [&](const auto& wanted) {
               return term_matches(field, wanted, value);
             });
    });
  });
  return unmet.empty() && has_text;
}

}  // namespace postern
