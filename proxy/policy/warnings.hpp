// Rules that are valid but probably don't do what their author meant.
#pragma once

#include "proxy/policy/settings.hpp"

namespace postern {

// How the source of a preset's rule begins.
inline constexpr std::string_view preset_source_prefix = "preset ";

// Each starts with the source of the rule that it is about.
// `most_comparisons` bounds the work when one host has thousands of rules.
std::vector<std::string> policy_warnings(const PolicySettings& settings,
                                         const std::vector<CredentialScope>& enabled,
                                         std::size_t most_comparisons = 5'000'000);

// Whether `broad` has every method and path that `narrow` has.
bool includes_requests(const Rule& broad, const Rule& narrow);

// Whether anyone can get a name that this wildcard covers.
bool spans_public_suffix(const HostPattern& pattern);

}  // namespace postern
