#include "proxy/wire/llm/findings.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::unexpected<Refusal> unclear_url(std::string_view why) {
  return refuse(Reason::bad_request, "it gives the provider a URL that {}", why);
}

// Names beyond ASCII are left out, since IDNA's versions map some of them differently.
Verdict<Destination> reached_destination(std::string_view authority, std::uint16_t usual_port) {
  auto parsed = Authority::parse(authority);
  if (!parsed || !is_alnum_or(".-_:[]", authority) || mentions_placeholder(authority)) {
    return unclear_url("has no plain host name in ASCII");
  }
  return Destination{std::move(parsed->host), parsed->port.value_or(usual_port)};
}

}  // namespace

Verdict<Reach> Reach::of_url(std::string_view url, std::string_view method) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7f || c == '\\'; };
  if (std::ranges::any_of(url, is_odd) || url != trim(url)) {
    return unclear_url("has a backslash, a control character or a blank at its end");
  }
  const Url parts = Url::split(url);
  const auto scheme = to_lower(parts.scheme.value_or(""));
  if (scheme != "http" && scheme != "https") return unclear_url("is not http, https or data");
  if (parts.login) return unclear_url("has a user name");
  const bool plaintext = scheme == "http";
  auto destination = reached_destination(parts.authority, plaintext ? http_port : https_port);
  if (!destination) return pass(destination);

  std::string target = parts.path.empty() ? "/" : "";
  for (const char c :
       url.substr(url.size() - parts.rest.size(), parts.path.size() + parts.query.size())) {
    if (c <= ' ' || c > '~') {
      target += percent_encode({&c, 1});
    } else {
      target += c;
    }
  }
  return Reach{std::move(*destination), std::string(method), std::move(target), plaintext};
}

// A path after the domain is left out, since the providers differ in what it means.
Verdict<Reach> Reach::of_domain(std::string_view domain, std::string_view method) {
  auto destination = reached_destination(split_once(domain, '/').first, https_port);
  if (!destination || domain.contains(':')) {
    return refuse(Reason::bad_request, "it confines a tool to something that is not a domain");
  }
  return Reach{std::move(*destination), std::string(method), std::string(any_path)};
}

Verdict<> LlmFindings::add(Action action) {
  if (!is_action_name(action.name)) {
    return refuse(Reason::bad_request, "no rule could name one of its models or tools");
  }
  if (!known_.insert(action.to_string()).second) return {};
  if (actions_.size() == limits::llm_actions) {
    return refuse(Reason::limit_exceeded, "it names more than {} models and server tools",
                  limits::llm_actions);
  }
  actions_.push_back(std::move(action));
  return {};
}

Verdict<> LlmFindings::add(Reach reach) {
  const auto [known, is_new] =
      known_.insert(fmt::format("{} {}{} {:d}{:d}{}", reach.method, reach.destination.to_string(),
                                reach.target, reach.plaintext, reach.with_key, reach.tool));
  if (!is_new) return {};
  reach_bytes_ += known->size();
  if (reaches_.size() == limits::llm_urls || reach_bytes_ > limits::llm_all_url_bytes) {
    return refuse(Reason::limit_exceeded, "it gives the provider more than {} URLs, or {} KiB",
                  limits::llm_urls, limits::llm_all_url_bytes / limits::kib);
  }
  reaches_.push_back(std::move(reach));
  return {};
}

Verdict<> LlmFindings::add_unconfined(std::string_view tool) {
  return add(Action{Verb::unconfined_tool, std::string(tool)});
}

Verdict<> LlmFindings::add_all(const LlmFindings& more) {
  if (model.empty()) model = more.model;
  for (const Action& action : more.actions_) {
    if (auto added = add(action); !added) return added;
  }
  for (const Reach& reach : more.reaches_) {
    if (auto added = add(reach); !added) return added;
  }
  return {};
}

std::size_t LlmFindings::memory_bytes() const {
  return (2 * reach_bytes_) + (known_.size() * 2 * sizeof(Reach));
}

}  // namespace postern
