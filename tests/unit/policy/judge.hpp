// Rules and attempts in few words.
#pragma once

#include "proxy/core/text.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

using Texts = std::vector<std::string>;

inline Rule rule(std::string_view host, Texts methods = {}, Texts paths = {}) {
  return {.host = HostPattern::parse(host).value(),
          .methods = std::move(methods),
          .paths = std::move(paths)};
}

inline Rule tunnel(std::string_view host, Protocol protocol) {
  return {.host = HostPattern::parse(host).value(), .protocol = protocol};
}

inline Rule opening(Rule base, std::string_view range) {
  base.addresses.push_back(Cidr::parse(range).value());
  return base;
}

// `HOST:PORT` for a connection, or `METHOD HOST:PORT PATH`.
inline Attempt attempt(std::string_view text) {
  const auto words = split(text, ' ');
  if (words.size() == 1) return {Destination::parse(text).value()};
  return {Destination::parse(words[1]).value(), std::string(words[0]), std::string(words[2])};
}

struct Judge {
  explicit Judge(PolicySettings settings, const std::vector<CredentialScope>& credentials = {})
      : policy(std::move(settings), credentials) {}

  template <class Kind>
  Kind as(std::string_view text, Consent consent = Consent::none) const {
    return as<Kind>(attempt(text), consent);
  }
  template <class Kind>
  Kind as(const Attempt& judged, Consent consent = Consent::none) const {
    return std::get<Kind>(policy.decide(judged, answers, consent));
  }

  std::string operator()(std::string_view text, Consent consent = Consent::none) const {
    return (*this)(attempt(text), consent);
  }

  // A reason code, `ask`, `inspect`, or a tunnel's protocol.
  std::string operator()(const Attempt& judged, Consent consent = Consent::none) const {
    const auto decision = policy.decide(judged, answers, consent);
    if (const auto* no = std::get_if<Refusal>(&decision)) return std::string(code_of(no->reason));
    if (const auto* yes = std::get_if<Grant>(&decision)) {
      return std::string(yes->protocol() == Protocol::http ? code_of(yes->reason())
                                                           : name_of(yes->protocol()));
    }
    return std::holds_alternative<Ask>(decision) ? "ask" : "inspect";
  }

  Policy policy;
  Answers answers;
};

}  // namespace postern
