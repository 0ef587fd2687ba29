#include "proxy/policy/credentials/check.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/aws.hpp"
#include "proxy/policy/credentials/other_slots.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

using Chosen = std::vector<const SessionCredential*>;

// `header` is one name, or several with commas between.
std::optional<std::string_view> find_slot_header(const CredentialScope& scope, const auto& fits) {
  for (std::string_view rest = scope.header; !rest.empty();) {
    const auto name = rest.substr(0, rest.find(','));
    if (fits(name)) return name;
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  return std::nullopt;
}

bool is_slot_header(const CredentialScope& scope, std::string_view name) {
  const auto is_it = [name](std::string_view slot) { return equals_ignoring_case(slot, name); };
  return !scope.query && !scope.slot && find_slot_header(scope, is_it).has_value();
}

// Whether the value may be put here.
bool is_slot(const CredentialScope& scope, const Place& place) {
  if (place.kind == PlaceKind::query) return !place.doubtful && scope.query == place.name;
  return is_slot_header(scope, place.kind == PlaceKind::cookie ? "Cookie" : place.name);
}

bool share_slot(const CredentialScope& one, const CredentialScope& other) {
  if (one.slot || other.slot) return one.slot == other.slot;
  if (one.query || other.query) return one.query == other.query;
  const auto is_shared = [&other](std::string_view slot) { return is_slot_header(other, slot); };
  return find_slot_header(one, is_shared).has_value();
}

// The slot or further name of this credential that the origin could take the place for.
std::optional<std::string_view> configured_name(const CredentialScope& scope, const Place& place) {
  const auto is_meant = [&place](std::string_view slot) { return could_mean(place.name, slot); };
  if (scope.slot) {
    // Many servers look for a body's field in the query too.
    const bool is_field = scope.slot->kind != OtherSlot::Kind::path;
    if (is_field && place.kind == PlaceKind::query && is_meant(scope.slot->name)) {
      return scope.slot->name;
    }
  } else if (scope.query) {
    if (place.kind == PlaceKind::query && is_meant(*scope.query)) return *scope.query;
  } else if (place.kind == PlaceKind::header) {
    if (const auto slot = find_slot_header(scope, is_meant)) return slot;
  }
  for (const auto& name : scope.foreign_names) {
    if (could_mean(place.name, name)) return name;
  }
  return std::nullopt;
}

std::string_view noun_of(PlaceKind kind) {
  if (kind == PlaceKind::query) return "query parameter";
  return kind == PlaceKind::cookie ? "cookie" : "header";
}

// The check of one request. Refusals quote only the config: any part of the request, even its
// method or a name, could hold a placeholder.
class Inspection {
 public:
  Inspection(std::span<const SessionCredential> credentials, const Destination& destination,
             Transport transport, const RequestHead& request, std::string_view body)
      : destination_(destination), transport_(transport), request_(request), body_(body) {
    candidates_.reserve(credentials.size());
    for (const auto& credential : credentials) {
      if (credential.scope.login) continue;
      candidates_.push_back({&credential, any_rule_names(credential.scope.hosts, destination)});
    }
  }

  Verdict<Chosen> run() {
    Verdict<> verdict;
    for_each_place(request_,
                   [&](const Place& place) { return (verdict = look_at(place)).has_value(); });
    if (!verdict) return pass(verdict);
    for (const Candidate& candidate : candidates_) {
      if (const auto& slot = candidate.scope().slot) {
        verdict = slot->kind == OtherSlot::Kind::path ? look_at_path(candidate, *slot)
                                                      : look_at_body(candidate, *slot);
        if (!verdict) return pass(verdict);
      }
      if (is_added_unasked(candidate)) chosen_.push_back(candidate.credential);
    }
    // A signature may cover the slots of the others.
    std::ranges::partition(chosen_, [](const auto* chosen) { return !chosen->scope.aws; });
    return std::move(chosen_);
  }

 private:
  struct Candidate {
    const SessionCredential* credential;
    bool own_host;
    bool slot_taken = false;

    const CredentialScope& scope() const { return credential->scope; }
  };

  bool covers(const Candidate& candidate) const {
    if (!candidate.own_host) return false;
    const Attempt attempt = attempt_of(destination_, request_, false);
    return std::ranges::any_of(candidate.scope().hosts,
                               [&](const Rule& rule) { return allows(rule, attempt); });
  }

  Verdict<> may_carry(const CredentialScope& scope) const {
    // TRACK is TRACE under IIS.
    if (equals_ignoring_case(request_.method, "TRACE") ||
        equals_ignoring_case(request_.method, "TRACK")) {
      return refuse(Reason::credential_misuse,
                    "credential '{}' is never added to TRACE, which sends the request back",
                    scope.name);
    }
    if (transport_ == Transport::plain && !scope.plaintext) {
      return refuse(Reason::credential_misuse,
                    "credential '{}' is not sent without TLS; use https, or set `plaintext: true` "
                    "on it",
                    scope.name);
    }
    return {};
  }

  Verdict<> look_at(const Place& place) {
    const auto known_name = known_credential_name(place);
    const auto concerns = [&place](const Candidate& candidate) {
      return is_slot(candidate.scope(), place) || configured_name(candidate.scope(), place);
    };
    if (!known_name && std::ranges::none_of(candidates_, concerns)) return {};

    const CredentialText text(place.decoded_value());
    std::vector<std::string_view> placeholders;
    bool fills_slot = false;
    bool signed_anew = false;  // so that nothing of this place goes on
    for (const Candidate& candidate : candidates_) {
      const std::string& placeholder = candidate.credential->placeholder;
      if (placeholder.empty() || !text.contains(placeholder)) continue;
      if (auto offered = take_offer(candidate, is_slot(candidate.scope(), place)); !offered)
        return offered;
      placeholders.emplace_back(placeholder);
      fills_slot = fills_slot || is_slot(candidate.scope(), place);
      signed_anew = signed_anew || (candidate.scope().aws && is_slot(candidate.scope(), place));
    }

    const bool has_other_key = !signed_anew && !text.holds_only(placeholders);
    for (Candidate& candidate : candidates_) {
      const CredentialScope& scope = candidate.scope();
      if (is_slot(scope, place) && (has_other_key || !placeholders.empty())) {
        candidate.slot_taken = true;
      }
      if (!has_other_key || !candidate.own_host || scope.allow_foreign) continue;
      auto name = configured_name(scope, place);
      if (!name) name = known_name;
      if (!name && fills_slot) name = "that is a credential's slot";
      if (!name) continue;
      return foreign_key(candidate, noun_of(place.kind), *name);
    }
    return {};
  }

  static Verdict<> foreign_key(const Candidate& candidate, std::string_view noun,
                               std::string_view name) {
    if (candidate.credential->standing != CredentialStanding::lent) {
      return refuse(Reason::foreign_credential,
                    "the {} {} holds a key, and this host is reserved for credential '{}', "
                    "which this session does not have; send the request without a key",
                    noun, name, candidate.scope().name);
    }
    return refuse(Reason::foreign_credential,
                  "the {} {} holds something other than a placeholder alone, and this host is "
                  "reserved for credential '{}'; send only its placeholder, or set `foreign: "
                  "allow` on it",
                  noun, name, candidate.scope().name);
  }

  // Several credentials can have one slot.
  bool is_placeholder_for(const OtherSlot& slot, std::string_view text) const {
    return !text.empty() && std::ranges::any_of(candidates_, [&](const Candidate& other) {
      return other.own_host && other.credential->placeholder == text && other.scope().slot == slot;
    });
  }

  Verdict<> look_at_path(const Candidate& candidate, const OtherSlot& slot) {
    const auto text = text_in_path(slot, request_.path()).value_or("");
    if (!text.empty() && text == candidate.credential->placeholder) {
      if (!PathReadings(request_.path()).is_unreadable()) return take_offer(candidate, true);
      return refuse(
          Reason::ambiguous_path,
          "credential '{}' is not put into a path that could be read in more than one way",
          candidate.scope().name);
    }
    if (!candidate.own_host || candidate.scope().allow_foreign || is_placeholder_for(slot, text) ||
        !could_fill_path(slot, request_.path())) {
      return {};
    }
    return foreign_key(candidate, "path", slot.name);
  }

  Verdict<> look_at_body(const Candidate& candidate, const OtherSlot& slot) {
    if (!candidate.own_host || !is_in_body_of(slot, request_)) return {};
    const bool guards = !candidate.scope().allow_foreign;
    const std::string& placeholder = candidate.credential->placeholder;
    if (!fields_) fields_ = read_body_fields(request_.fields, body_);
    Verdict<const BodyField*> field =
        *fields_ ? field_for(slot, **fields_) : std::unexpected(fields_->error());
    if (!field) {
      if (guards || (!placeholder.empty() && body_.contains(placeholder))) return pass(field);
      return {};
    }
    if (*field == nullptr || (*field)->value.empty()) return {};
    const auto& [name, value, offset, length, doubtful] = **field;
    if (value == placeholder && name == slot.name && !doubtful) return take_offer(candidate, true);
    if (!guards || is_placeholder_for(slot, value)) return {};
    return foreign_key(candidate, "body's field", slot.name);
  }

  Verdict<> take_offer(const Candidate& candidate, bool in_slot) {
    const CredentialScope& scope = candidate.scope();
    if (candidate.own_host && candidate.credential->standing == CredentialStanding::absent) {
      return refuse(Reason::credential_unavailable, "this session no longer has credential '{}'",
                    scope.name);
    }
    if (!covers(candidate)) {
      return refuse(Reason::credential_misuse,
                    "the placeholder of credential '{}' was offered to a {} that it is not for; "
                    "its `hosts` are {}",
                    scope.name, candidate.own_host ? "method or path" : "host",
                    describe_hosts(scope));
    }
    if (scope.aws) {
      if (auto signable = check_aws_request(*candidate.credential, request_); !signable)
        return signable;
    }
    if (!in_slot) return {};
    if (auto carried = may_carry(scope); !carried) return carried;
    if (!is_among(chosen_, candidate.credential)) {
      chosen_.push_back(candidate.credential);
    }
    return {};
  }

  bool is_added_unasked(const Candidate& candidate) const {
    const CredentialScope& scope = candidate.scope();
    if (!scope.always || candidate.slot_taken) return false;
    if (candidate.credential->standing == CredentialStanding::absent) return false;
    if (scope.query && !request_.target.starts_with('/')) return false;
    const auto has_same_slot = [&scope](const auto* other) {
      return share_slot(scope, other->scope);
    };
    return covers(candidate) && may_carry(scope) && std::ranges::none_of(chosen_, has_same_slot) &&
           !is_presigned(request_);
  }

  const Destination& destination_;
  Transport transport_;
  const RequestHead& request_;
  std::string_view body_;
  std::optional<Verdict<std::vector<BodyField>>> fields_;  // read when first needed
  std::vector<Candidate> candidates_;
  Chosen chosen_;
};

// New text for a stretch of the target or of a field's value.
struct Edit {
  std::size_t field;  // as in `Place`
  std::size_t offset;
  std::size_t length;
  Secret text;
};

std::string& text_of(RequestHead& request, std::size_t field) {
  if (field == request.fields.size()) return request.target;
  return request.fields.begin()[static_cast<std::ptrdiff_t>(field)].value;
}

// Nothing if the value can't stand in one of the places.
std::optional<std::vector<Edit>> plan_edits(const SessionCredential& credential,
                                            const Secret& value, RequestHead& request) {
  std::optional<std::vector<Edit>> edits(std::in_place);
  for_each_place(request, [&](const Place& place) {
    if (!is_slot(credential.scope, place)) return true;
    const CredentialText text(place.decoded_value());
    if (!text.contains(credential.placeholder)) return true;
    auto filled = text.replace(credential.placeholder, value.reveal());
    if (!filled || (place.kind == PlaceKind::cookie && value.reveal().contains(';'))) {
      edits.reset();
      return false;
    }
    std::string encoded = place.kind == PlaceKind::query ? percent_encode(*filled) : *filled;
    wipe(*filled);
    const auto offset = place.value.data() - text_of(request, place.field).data();
    edits->push_back(
        {place.field, static_cast<std::size_t>(offset), place.value.size(), Secret::take(encoded)});
    return true;
  });
  return edits;
}

// An empty parameter of that name gives way, as an empty header does.
void set_parameter(std::string& target, const std::string& name, std::string_view value) {
  const auto question_mark = target.find('?');
  std::vector<std::string> pairs;
  if (question_mark != std::string::npos && question_mark + 1 < target.size()) {
    for (const auto pair : split(std::string_view(target).substr(question_mark + 1), '&')) {
      if (percent_decode(pair.substr(0, pair.find('='))) != name) pairs.emplace_back(pair);
    }
  }
  pairs.push_back(percent_encode(name) + '=' + percent_encode(value));
  target = target.substr(0, question_mark) + '?' + join(pairs, "&");
}

std::unexpected<Refusal> does_not_fit(const CredentialScope& scope, std::string_view why) {
  return refuse(Reason::credential_unavailable, "credential '{}' can't be added: {}", scope.name,
                why);
}

Verdict<> check_fit(const CredentialScope& scope, std::string_view secret) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (secret.empty() || std::ranges::any_of(secret, is_control)) {
    return does_not_fit(scope, "its value is empty or holds a control character");
  }
  if (!scope.query && !scope.slot && trim(secret) != secret) {
    return does_not_fit(scope, "its value begins or ends with a space, which a header would lose");
  }
  return {};
}

}  // namespace

std::string describe_hosts(const CredentialScope& scope) {
  return join(describe_each(scope.hosts), ", ");
}

Verdict<Chosen> check_credentials(std::span<const SessionCredential> credentials,
                                  const Destination& destination, Transport transport,
                                  const RequestHead& request, std::string_view held_body) {
  if (credentials.empty()) return Chosen();
  auto chosen = Inspection(credentials, destination, transport, request, held_body).run();
  if (!chosen || transport != Transport::tls) return chosen;
  const auto certificate = std::ranges::find_if(credentials, [&](const SessionCredential& each) {
    return each.scope.login == Login::client_certificate &&
           each.standing != CredentialStanding::absent &&
           std::ranges::any_of(each.scope.hosts, [&](const Rule& rule) {
             return allows(rule, attempt_of(destination, request, false));
           });
  });
  if (certificate != credentials.end()) chosen->push_back(&*certificate);
  return chosen;
}

Verdict<> fill_slot(const SessionCredential& credential, const Secret& value,
                    RequestHead& request) {
  const CredentialScope& scope = credential.scope;
  if (auto fits = check_fit(scope, value.reveal()); !fits) return fits;

  const auto edits = plan_edits(credential, value, request);
  if (!edits) {
    return does_not_fit(scope,
                        "its value holds a quote, colon or semicolon that would end it early");
  }
  for (auto edit = edits->rbegin(); edit != edits->rend(); ++edit) {
    text_of(request, edit->field).replace(edit->offset, edit->length, edit->text.reveal());
  }
  if (!edits->empty()) return {};

  if (!scope.always) return does_not_fit(scope, "its placeholder is not in its slot");
  std::string filled = replace_all(*scope.always, "{}", value.reveal());
  if (scope.query) {
    set_parameter(request.target, *scope.query, filled);
  } else {
    request.fields.set(scope.header.substr(0, scope.header.find(',')), filled);
  }
  wipe(filled);
  return {};
}

Verdict<> fill_slot(const SessionCredential& credential, const Secret& value, RequestHead& request,
                    std::string& held_body) {
  const CredentialScope& scope = credential.scope;
  if (!scope.slot) return fill_slot(credential, value, request);
  if (auto fits = check_fit(scope, value.reveal()); !fits) return fits;
  if (fill_other_slot(credential, value, request, held_body)) return {};
  return does_not_fit(scope, "its value can't be written in its slot");
}

std::vector<CredentialScope> guards_beside(std::vector<CredentialScope> guards,
                                           std::span<const SessionCredential> credentials) {
  const auto is_named = [credentials](const Destination& destination) {
    return std::ranges::any_of(credentials, [&destination](const SessionCredential& credential) {
      // A login refuses no key in a request, so it can't take a guard's place.
      return !credential.scope.login && any_rule_names(credential.scope.hosts, destination);
    });
  };
  for (CredentialScope& guard : guards) {
    std::vector<Rule> left;
    for (Rule rule : guard.hosts) {
      auto ports = rule.host.allowed_ports();
      const auto named = std::erase_if(
          ports, [&](PortRange port) { return is_named({rule.host.host, port.first}); });
      if (ports.empty()) continue;
      if (named > 0) rule.host.port = ports.front();
      left.push_back(std::move(rule));
    }
    guard.hosts = std::move(left);
  }
  std::erase_if(guards, [](const CredentialScope& guard) { return guard.hosts.empty(); });
  return guards;
}

}  // namespace postern
