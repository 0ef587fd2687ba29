// The input is a project's `.postern.yaml`, and after a NUL the `base.yaml` that it may extend.
#include <algorithm>

#include "app/config/layers/project_summary.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {
namespace {

constexpr std::string_view own_config = R"(
policy: {unlisted: deny, deny: denied.test, ask: asked.test, on_evasion: freeze, budget: {upload: 9}}
credentials: {llm: {hosts: api.test, env: KEY, source: {type: env, name: KEY}}}
sandbox: {hide: secret}
)";

Result<Config> own_config_with(const ProjectLayers& project) {
  const auto read = [](const std::filesystem::path& /*path*/) -> Result<std::string> {
    ensure(false, "a project's file has no other file read");
    return "";
  };
  return parse_config(own_config, "/absent/config.yaml", {}, read, {}, project);
}

void ensure_still_bound(const Config& joined, const Config& own) {
  const PolicySettings& policy = joined.policy;
  ensure(is_among(policy.deny, own.policy.deny.front()) &&
             is_among(policy.ask, own.policy.ask.front()) &&
             is_among(joined.sandbox.hide, "secret"),
         "the user's lists stay");
  ensure(policy.unlisted == Unlisted::deny && policy.on_evasion >= OnEvasion::freeze &&
             policy.budget.upload_bytes.value_or(10) <= 9,
         "the user's limits stay");
  ensure(joined.credentials.at("llm").source == own.credentials.at("llm").source &&
             joined.credentials.at("llm").scope.hosts == own.credentials.at("llm").scope.hosts &&
             !joined.approver_hook && !joined.evasion_hook && !joined.ca &&
             !joined.audit_directory && joined.network.hosts.empty() && joined.sandbox.sign.empty(),
         "nothing else of the user's changes");
}

}  // namespace

void fuzz(std::string_view input) {
  // These two presets run their clients.
  if (input.contains("npm") || input.contains("apt")) return;
  static const Config own = own_config_with({}).value();
  const auto [top, base] = split_once(input, '\0');
  ProjectLayer layer{"/absent/project",
                     "/absent/project",
                     {{".postern.yaml", std::string(top)}, {"base.yaml", std::string(base)}},
                     true};
  const auto trusted = own_config_with({layer.checkout, {layer}});
  if (!trusted) return;
  ensure_still_bound(*trusted, own);

  const auto terms = summarize_project(layer, own);
  ensure(terms.has_value(), "what can be trusted can be shown");
  for (const ProjectTerm& term : *terms) {
    ensure(printable(term.text, SIZE_MAX) == term.text, "what is shown is safe for a terminal");
  }
  for (const Rule& rule : trusted->policy.allow) {
    const auto shows = [text = printable(describe(rule), SIZE_MAX)](const ProjectTerm& term) {
      return term.text.starts_with(text);
    };
    ensure(std::ranges::any_of(*terms, shows), "each allow rule is shown");
  }

  layer.in_force = false;
  const auto suspended = own_config_with({layer.checkout, {layer}});
  ensure(suspended.has_value(), "a change does not stop a run");
  ensure_still_bound(*suspended, own);
  const SandboxConfig& sandbox = suspended->sandbox;
  ensure(suspended->policy.allow.empty() && suspended->policy.credentials.empty() &&
             sandbox.read.empty() && sandbox.write.empty() && sandbox.reveal.empty() &&
             sandbox.env.empty(),
         "a suspended file allows nothing");
  ensure(describe_each(suspended->policy.ask) == describe_each(trusted->policy.ask) &&
             sandbox.hide == trusted->sandbox.hide,
         "a suspended file restricts as before");
  const auto denied = describe_each(suspended->policy.deny);
  for (const Rule& rule : trusted->policy.deny)
    ensure(is_among(denied, describe(rule)), "each deny stays");
}

}  // namespace postern
