#include "app/authoring/shared_hosts.hpp"

#include <libpsl.h>

#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/policy/rule.hpp"

namespace postern {
namespace {

constexpr std::string_view multi_tenant_host_names =
    "github.com api.github.com uploads.github.com gist.github.com ghcr.io gitlab.com "
    "registry.gitlab.com bitbucket.org api.bitbucket.org codeberg.org dev.azure.com "
    "registry.npmjs.org registry.yarnpkg.com upload.pypi.org test.pypi.org crates.io rubygems.org "
    "www.nuget.org registry-1.docker.io quay.io huggingface.co s3.amazonaws.com "
    "storage.googleapis.com www.googleapis.com docs.google.com drive.google.com script.google.com "
    "graph.microsoft.com api.dropboxapi.com content.dropboxapi.com slack.com hooks.slack.com "
    "discord.com api.telegram.org api.notion.com api.linear.app sentry.io pastebin.com "
    "webhook.site";

// The Public Suffix List has some of what lies below these, but not the domains themselves.
constexpr std::string_view shared_domain_names =
    "amazonaws.com cloudfront.net on.aws googleapis.com googleusercontent.com appspot.com run.app "
    "cloudfunctions.net windows.net azure.com azurewebsites.net azureedge.net azurecr.io "
    "sharepoint.com githubusercontent.com github.io github.dev gitlab.io workers.dev pages.dev "
    "r2.dev cloudflarestorage.com trycloudflare.com fastly.net akamaized.net vercel.app "
    "netlify.app herokuapp.com fly.dev digitaloceanspaces.com supabase.co hf.space ngrok.io "
    "ngrok-free.app atlassian.net slack.com sentry.io jfrog.io readthedocs.io";

constexpr std::string_view model_api_names =
    "api.anthropic.com api.openai.com chatgpt.com generativelanguage.googleapis.com "
    "api.mistral.ai api.cohere.com api.groq.com api.together.xyz api.deepseek.com api.x.ai "
    "api.fireworks.ai api.perplexity.ai openrouter.ai";

bool name_lies_below(std::string_view name, std::string_view parent) {
  return name.size() > parent.size() && name.ends_with(parent) &&
         name[name.size() - parent.size() - 1] == '.';
}

bool pattern_has_name(const HostPattern& pattern, std::string_view name) {
  const auto* own = pattern.host.name();
  if (own == nullptr) return false;
  return pattern.wildcard ? name_lies_below(name, own->to_string()) : name == own->to_string();
}

}  // namespace

bool covers_names(const HostPattern& wide, const HostPattern& narrow) {
  if (wide.host == narrow.host) return wide.wildcard == narrow.wildcard;
  return wide.wildcard && narrow.host.name() != nullptr &&
         pattern_has_name(wide, narrow.host.name()->to_string());
}

bool shares_names(const HostPattern& one, const HostPattern& other) {
  return covers_names(one, other) || covers_names(other, one);
}

std::vector<PortRange> allowed_ports(const HostPattern& host) {
  if (host.port) return {*host.port};
  return {https_port, http_port};
}

std::optional<std::string_view> multi_tenant_host_in(const HostPattern& pattern) {
  static const auto names = split(multi_tenant_host_names, ' ');
  for (const auto name : names) {
    if (pattern_has_name(pattern, name)) return name;
  }
  return std::nullopt;
}

std::optional<std::string_view> shared_domain_in(const HostPattern& pattern) {
  static const auto domains = split(shared_domain_names, ' ');
  if (!pattern.wildcard) return std::nullopt;
  const auto parent = pattern.host.to_string();
  for (const auto domain : domains) {
    if (parent == domain || name_lies_below(parent, domain) || name_lies_below(domain, parent)) {
      return domain;
    }
  }
  return std::nullopt;
}

bool is_over_public_suffix(const HostPattern& pattern) {
  if (!pattern.wildcard) return false;
  const psl_ctx_t* suffixes = psl_builtin();
  return suffixes == nullptr ||
         psl_is_public_suffix(suffixes, pattern.host.to_string().c_str()) != 0;
}

std::vector<HostPattern> model_apis_in(const HostPattern& pattern) {
  static const auto names = split(model_api_names, ' ');
  std::vector<HostPattern> found;
  for (const auto name : names) {
    if (pattern_has_name(pattern, name)) found.push_back(HostPattern::parse(name).value());
  }
  return found;
}

bool lets_data_out(const Rule& rule) {
  if (rule.protocol == Protocol::postgres) return true;
  if (rule.actions && rule.actions->language != Language::mcp && !has_llm(rule)) {
    return std::ranges::any_of(rule.actions->names, [](const auto& entry) {
      const auto& [key, names] = entry;
      if (key == "lfs") return std::ranges::any_of(names, [](auto& n) { return n != "download"; });
      return !names.empty() && (key == "push" || key == "delete" || key == "mutations");
    });
  }
  return rule.methods.empty() || allows_websocket(rule) || rule.body.value_or(false) ||
         !std::ranges::all_of(rule.methods, is_reading_method);
}

}  // namespace postern
