#include "proxy/policy/credentials/aws.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

constexpr std::string_view payload_field = "X-Amz-Content-SHA256";

bool is_for_sts(const RequestHead& request) {
  const auto authorization = sigv4::Authorization::of(request);
  return authorization && authorization->intent.service == "sts";
}

std::unexpected<Refusal> cannot_sign(const CredentialScope& scope, std::string_view why) {
  return refuse(Reason::credential_misuse, "credential '{}' can't sign this request: {}",
                scope.name, why);
}

bool is_self_contained_payload(std::string_view hash) {
  const auto is_hex = [](char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); };
  return hash == "UNSIGNED-PAYLOAD" || hash == "STREAMING-UNSIGNED-PAYLOAD-TRAILER" ||
         (hash.size() == 64 && std::ranges::all_of(hash, is_hex));
}

// Only the exact spelling passes, so no reader can find another action in it.
bool asks_only_for_identity(std::string_view form) {
  return std::ranges::all_of(split(form, '&'), [](std::string_view pair) {
    return pair.empty() || pair == "Action=GetCallerIdentity" || pair == "Version=2011-06-15";
  });
}

}  // namespace

Verdict<> check_aws_request(const SessionCredential& credential, const RequestHead& request) {
  const CredentialScope& scope = credential.scope;
  const auto signed_as = sigv4::Authorization::of(request);
  if (!signed_as || signed_as->key_id != credential.placeholder ||
      request.fields.count("Authorization") != 1) {
    return cannot_sign(scope,
                       "it needs one Authorization header with a SigV4 signature; a presigned URL "
                       "or SigV2 can't be signed again, so make the call through the SDK");
  }
  if (signed_as->algorithm != sigv4::algorithm) {
    return cannot_sign(scope, "SigV4a can't be signed again; use a regional endpoint");
  }
  const auto& [services, regions] = *scope.aws;
  if (!is_among(services, signed_as->intent.service)) {
    return cannot_sign(scope, "it is for a service other than " + join(services, ", "));
  }
  if (!is_among(regions, signed_as->intent.region)) {
    return cannot_sign(scope, "it is for a region other than " + join(regions, ", "));
  }
  const auto hash = request.fields.find(payload_field);
  if (hash && (request.fields.count(payload_field) > 1 || !is_self_contained_payload(*hash))) {
    return cannot_sign(scope,
                       "its body is signed chunk by chunk; turn chunked signing off in the SDK, or "
                       "use an https endpoint");
  }
  return {};
}

bool aws_signing_needs_body(const RequestHead& request) {
  return !request.fields.find(payload_field) || is_for_sts(request);
}

Verdict<> check_aws_body(const CredentialScope& scope, const RequestHead& request,
                         std::string_view body) {
  if (!is_for_sts(request)) return {};
  const std::string_view target = request.target;
  const bool at_root =
      target == "/" || (target.starts_with("/?") && asks_only_for_identity(target.substr(2)));
  if (at_root && asks_only_for_identity(body) && !request.fields.find("X-Amz-Target")) return {};
  return cannot_sign(scope, "STS hands out other credentials, so only GetCallerIdentity is signed");
}

Verdict<> sign_aws_request(const CredentialScope& scope, const Secret& keys, RequestHead& request,
                           std::string_view body, WallTime now) {
  const auto parsed = sigv4::Keys::parse(keys);
  if (!parsed) {
    return refuse(Reason::credential_unavailable,
                  "credential '{}' has `aws`, so its source must give ID:SECRET or ID:SECRET:TOKEN",
                  scope.name);
  }
  const auto signed_as = sigv4::Authorization::of(request);
  if (!signed_as) return cannot_sign(scope, "its Connection header names Authorization");
  std::string hash(request.fields.find(payload_field).value_or(""));
  if (aws_signing_needs_body(request)) {
    const bool declared = !hash.empty();
    hash = to_hex(sha256(body));
    if (declared) request.fields.set(payload_field, hash);
  }
  sigv4::sign(request, *parsed, signed_as->intent, hash, now);
  return {};
}

std::vector<Secret> aws_secrets_in(const Secret& keys) {
  auto parsed = sigv4::Keys::parse(keys);
  if (!parsed) return {keys};
  return {std::move(parsed->id), std::move(parsed->secret), std::move(parsed->session_token)};
}

}  // namespace postern
