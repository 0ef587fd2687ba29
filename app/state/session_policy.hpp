// A session's own policy, and how the operator's config binds it.
#pragma once

#include "app/config/config.hpp"
#include "app/config/layers/narrowing.hpp"
#include "proxy/core/json.hpp"

namespace postern {

inline constexpr std::size_t own_policy_text_bytes = std::size_t{1} << 20U;

// What stands under `policy:`, as YAML or JSON.
struct PolicyText {
  std::string text;
  std::string source;  // names it in errors and beside its rules, as a file's name would
};
BOOST_DESCRIBE_STRUCT(PolicyText, (), (text, source))

enum class AddedAs { allow, deny };

// A rule as `--allow` takes it, which stays readable when `Rule` grows. Files, exports and the API
// all have rules in this form.
struct WrittenRule {
  std::string rule;
  std::string source;
};
BOOST_DESCRIBE_STRUCT(WrittenRule, (), (rule, source))

// Bounds one list of a session's own rules.
Result<> check_rules_fit(const std::vector<Rule>& rules);

std::vector<WrittenRule> written_rules(const std::vector<Rule>& rules);
Result<std::vector<Rule>> read_written_rules(const std::vector<WrittenRule>& written, AddedAs list);

struct OwnPolicy {
  PolicyText written;
  PolicySettings settings;                                // with nothing of the config's in it
  std::map<std::string, CredentialNarrowing> narrowings;  // by credential
  std::uint64_t arrival = 0;        // so that an update that had to wait can't overtake a later one
  bool spares_added_rules = false;  // the update fails if an allow rule is added while it waits
};

std::optional<CredentialNarrowing> narrowing_in(const std::optional<OwnPolicy>& policy,
                                                const std::string& credential);

// Refuses what `config` does not let a session have.
Result<OwnPolicy> read_own_policy(PolicyText written, Config config);

// Adds the config's deny and ask rules and its budget, and takes away the addresses that it has
// stopped granting since the policy was read.
PolicySettings bound_by_config(PolicySettings own, const Config& config);

}  // namespace postern
