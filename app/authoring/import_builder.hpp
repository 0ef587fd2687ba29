// Gathers another tool's entries into a policy that allows no more than they did.
#pragma once

#include "app/authoring/draft.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {

struct ImportedPolicy {
  PolicyDraft draft;
  std::vector<std::string> changed;   // carried over, with a difference in meaning
  std::vector<std::string> left_out;  // not carried over, or only in a stricter form
};

struct ImportEntry {
  RuleList list;
  std::string origin;  // for messages: `allowedDomains`
  std::string host;
  std::string path;        // empty: all
  bool by_access = false;  // an allow of reads only, or an ask or a deny of writes only
  bool conditional = false;
};

// Whether a name, with or without a port, has only one label.
bool is_top_level(std::string_view name);

class ImportBuilder {
 public:
  void add(const ImportEntry& entry);
  void deny_addresses(const std::string& range);
  void hide(std::string glob) { add_once(result_.draft.hide, std::move(glob)); }
  void ask_about_unlisted() { asks_ = true; }

  void changed(std::string note) { add_once(result_.changed, std::move(note)); }
  void left_out(std::string note) { result_.left_out.push_back(std::move(note)); }
  // Without this restriction the policy would allow more, so there will be none.
  void cannot_restrict(std::string note) { fatal_.push_back(std::move(note)); }

  Result<ImportedPolicy> finish();

 private:
  void add_allow(const ImportEntry& entry, const std::string& shown);
  void add_guard(const ImportEntry& entry, const std::string& shown);
  void apply_narrowed_hosts();
  void apply_closed_ports();
  void apply_write_guards();
  void confine_questions();

  ImportedPolicy result_;
  std::vector<Rule> domains_;  // whole hosts, which an entry for some of their requests overrides
  std::vector<HostPattern> narrowed_;
  std::vector<HostPattern> write_guarded_;
  std::vector<std::uint16_t> closed_ports_;
  std::vector<Cidr> closed_ranges_;
  std::vector<std::string> fatal_;
  bool asks_ = false;
  bool denies_all_ = false;
  bool denies_writes_ = false;
};

}  // namespace postern
