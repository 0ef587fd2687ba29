// `{type: aws_sts, ...}`: a role's temporary keys, by AssumeRole or AssumeRoleWithWebIdentity.
#include <pugixml.hpp>

#include <algorithm>
#include <array>

#include "broker/sources/issuer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds shortest_role_session{900};
constexpr std::size_t longest_role_session_name = 64;
constexpr std::size_t longest_session_policy = 2048;

// What CloudTrail shows, within the characters and the length that STS takes.
std::string role_session_name(const Lessee& lessee) {
  std::string name = lessee.name.size() < 2 ? lessee.name + '-' + lessee.id : lessee.name;
  std::ranges::replace_if(
      name, [](char c) { return !is_alnum(c) && !std::string_view("_+=,.@-").contains(c); }, '-');
  return name.substr(0, longest_role_session_name);
}

// Without white space, which counts against the limit.
std::string session_policy_of(const SourceSettings& settings) {
  const auto policy = parse_json(text_at(settings, "policy"));
  return policy ? write_json(*policy) : "";
}

class AwsStsSource final : public Source {
 public:
  using Source::Source;

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto identity = co_await input(mint, "web_identity_token");
    if (!identity) co_return pass(identity);
    const auto url = url_at(settings(), "sts_url", default_url());
    HttpCall call = form_call(url, parameters(mint.lessee, *identity));
    if (identity->empty()) {
      auto keys = co_await own_keys(mint);
      if (!keys) co_return pass(keys);
      sign(call, *keys);
    }
    auto reply = co_await call_issuer(context(), mint, std::move(call));
    if (!reply) co_return pass(reply);
    co_return read(mint, *reply);
  }

 private:
  std::string default_url() const {
    return fmt::format("https://sts.{}.amazonaws.com{}/", region_,
                       region_.starts_with("cn-") ? ".cn" : "");
  }

  Form parameters(const Lessee& lessee, const Secret& identity) const {
    Form form{
        {"Action", action_},
        {"Version", "2011-06-15"},
        {"RoleArn", text("role_arn")},
        {"RoleSessionName", role_session_name(lessee)},
        {"DurationSeconds", std::to_string(lifetime_at(settings(), shortest_role_session).count())},
        {"Policy", session_policy_of(settings())},
        {"ExternalId", text("external_id")},
        {"SourceIdentity", text("source_identity")},
        {"WebIdentityToken", std::string(identity.reveal())}};
    int number = 0;
    for (const auto& arn : list_at(settings(), "policy_arns")) {
      form.emplace_back(fmt::format("PolicyArns.member.{}.arn", ++number), arn);
    }
    return form;
  }

  Task<Result<sigv4::Keys>> own_keys(Mint& mint) const {
    std::vector<Secret> parts;
    static constexpr std::array key_parts{"keys", "access_key_id", "secret_access_key",
                                          "session_token"};
    for (const char* key : key_parts) {
      auto part = co_await input(mint, key);
      if (!part) co_return pass(part);
      parts.push_back(std::move(*part));
    }
    if (!has("keys")) co_return sigv4::Keys{parts[1], parts[2], parts[3]};
    auto keys = sigv4::Keys::parse(parts[0]);
    if (!keys) co_return fail("`keys` must give ID:SECRET or ID:SECRET:TOKEN");
    mint.secrets.push_back(keys->secret);
    mint.secrets.push_back(keys->session_token);
    co_return std::move(*keys);
  }

  void sign(HttpCall& call, const sigv4::Keys& keys) const {
    RequestHead head{.method = call.method,
                     .authority = call.url.authority(),
                     .target = call.url.target,
                     .fields = call.fields};
    sigv4::sign(head, keys, {region_, "sts", {"content-type"}}, to_hex(sha256(call.body)),
                wall_now());
    call.fields = std::move(head.fields);
  }

  Result<Fetched> read(Mint& mint, const IssuerReply& reply) const {
    pugi::xml_document document;
    const bool whole = document.load_buffer(reply.body.data(), reply.body.size());
    if (!reply.succeeded()) {
      const auto error = document.child("ErrorResponse").child("Error");
      if (!error) return reply.refusal(mint);
      return reply.refusal(
          mint, fmt::format("{}: {}", error.child_value("Code"), error.child_value("Message")));
    }
    const auto issued = document.child((action_ + "Response").c_str())
                            .child((action_ + "Result").c_str())
                            .child("Credentials");
    const auto part = [&issued](const char* name) {
      return Secret(trim(issued.child_value(name)));
    };
    const sigv4::Keys keys{part("AccessKeyId"), part("SecretAccessKey"), part("SessionToken")};
    const auto expires = expiry_at(part("Expiration").reveal());
    if (!whole || !expires || keys.session_token.empty() || !sigv4::Keys::parse(keys.joined())) {
      return reply.lacks("Credentials");
    }
    const bool narrowed = has("policy") || has("policy_arns");
    return Fetched{.value = keys.joined(),
                   .expires = expires,
                   .scope = text("role_arn") + (narrowed ? " under a session policy" : "")};
  }

  std::string region_ = text("region", "us-east-1");
  std::string action_ = has("web_identity_token") ? "AssumeRoleWithWebIdentity" : "AssumeRole";
};

SourceCheck check_aws_sts(const SourceSettings& settings) {
  if (auto one = check_exactly_one(settings, {"access_key_id", "keys", "web_identity_token"}); !one)
    return one;
  for (const auto& [key, needed] : {std::pair{"access_key_id", "secret_access_key"},
                                    std::pair{"secret_access_key", "access_key_id"},
                                    std::pair{"session_token", "access_key_id"}}) {
    if (auto paired = check_goes_with(settings, key, needed); !paired) return paired;
  }
  for (const auto* key : {"external_id", "source_identity"}) {
    if (has_key(settings, key) && has_key(settings, "web_identity_token")) {
      return bad_key(key, "STS takes no `{}` with `web_identity_token`", key);
    }
  }
  const auto region = text_at(settings, "region", "us-east-1");
  const auto in_region = [](char c) { return c == '-' || (is_alnum(c) && c == to_lower(c)); };
  if (!std::ranges::all_of(region, in_region) ||
      !Hostname::parse("sts." + region + ".amazonaws.com")) {
    return bad_key("region", "`region` must be a name such as us-east-1");
  }
  if (session_policy_of(settings).size() > longest_session_policy) {
    return bad_key("policy", "STS takes a `policy` of at most {} characters; use `policy_arns`",
                   longest_session_policy);
  }
  return {};
}

std::string aws_sts_lifetime(const SourceSettings& settings) {
  return minted_for(settings, shortest_role_session);
}

constexpr std::array aws_sts_keys{
    SourceKey{"role_arn", KeyKind::text, true},
    SourceKey{"region", KeyKind::text},
    SourceKey{"sts_url", KeyKind::url},
    SourceKey{"access_key_id", KeyKind::text_or_source},
    SourceKey{"secret_access_key", KeyKind::source},
    SourceKey{"session_token", KeyKind::source},
    SourceKey{"keys", KeyKind::source},
    SourceKey{"web_identity_token", KeyKind::source},
    SourceKey{"policy", KeyKind::json},
    SourceKey{"policy_arns", KeyKind::list},
    SourceKey{"external_id", KeyKind::text},
    SourceKey{"source_identity", KeyKind::text},
    SourceKey{.name = "lifetime",
              .kind = KeyKind::duration,
              .least = shortest_role_session.count(),
              .most = 43'200},
    SourceKey{"plaintext", KeyKind::flag},
};

}  // namespace

const SourceType aws_sts_type{"aws_sts", aws_sts_keys, make_as<AwsStsSource>, check_aws_sts,
                              aws_sts_lifetime};

}  // namespace postern
