#include "app/run/live/config_difference.hpp"

#include <algorithm>

#include "proxy/core/json.hpp"
#include "proxy/core/lists.hpp"

namespace postern {
namespace {

template <class List>
bool has_all_of(const List& list, const List& wanted) {
  return std::ranges::all_of(wanted, [&list](const auto& item) { return is_among(list, item); });
}

bool same_home_files(const std::vector<HomeFile>& one, const std::vector<HomeFile>& other) {
  return std::ranges::equal(one, other, [](const HomeFile& left, const HomeFile& right) {
    return left.name == right.name && left.content == right.content;
  });
}

// The sandbox got its placeholders at the start.
bool has_new_placeholders(const Config& first, const Config& next, const std::string& name) {
  const auto now = next.credentials.find(name);
  if (now == next.credentials.end() || (now->second.env.empty() && !now->second.file)) return false;
  const auto before = first.credentials.find(name);
  return before == first.credentials.end() || !is_among(first.policy.credentials, name) ||
         !has_all_of(before->second.env, now->second.env);
}

}  // namespace

std::vector<std::string> keys_needing_a_restart(const Config& first, const Config& next) {
  std::vector<std::string> keys;
  const auto note = [&keys](bool differs, std::string what) {
    if (differs) keys.push_back(std::move(what));
  };
  const SandboxConfig& before = first.sandbox;
  const SandboxConfig& now = next.sandbox;
  note(!has_all_of(now.read, before.read), "taking a path from `sandbox.read`");
  note(!has_all_of(now.write, before.write), "taking a path from `sandbox.write`");
  note(before.devices != now.devices, "`sandbox.devices`");
  note(before.hide != now.hide, "`sandbox.hide`");
  note(before.reveal != now.reveal, "`sandbox.reveal`");
  note(before.env != now.env, "`sandbox.env`");
  note(before.sign != now.sign, "`sandbox.sign`");
  note(before.preset_env != now.preset_env || !same_home_files(before.files, now.files),
       "the presets' variables and files");
  note(first.audit_directory != next.audit_directory ||
           to_json(first.audit) != to_json(next.audit) ||
           first.otlp.has_value() != next.otlp.has_value() ||
           (first.otlp && next.otlp && first.otlp->endpoint != next.otlp->endpoint),
       "`audit`");
  for (const auto& name : next.policy.credentials) {
    note(has_new_placeholders(first, next, name), "the placeholder of the credential " + name);
  }
  return keys;
}

}  // namespace postern
