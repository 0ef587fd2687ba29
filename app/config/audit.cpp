#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern {
namespace {

constexpr std::uint64_t least_audit_size = 4096;
// The index has 36 bits for an offset.
constexpr std::uint64_t largest_rotate_size = std::uint64_t{16} << 30U;

bool means_no_limit(ConfigReader& reader, const YamlNode& node) {
  return equals_ignoring_case(reader.text(node), "none");
}

std::uint64_t read_audit_size(ConfigReader& reader, const YamlNode& node) {
  const auto size = reader.take(node, parse_size(reader.text(node))).value_or(least_audit_size);
  if (size < least_audit_size) reader.error(node, "that is too small; give at least 4KiB");
  return size;
}

void read_audit_limits(ConfigReader& reader, const YamlNode& node, AuditSettings& settings) {
  for (const auto& [key, limit] : {std::pair("max_size", &settings.max_size),
                                   std::pair("session_quota", &settings.session_quota)}) {
    const auto* value = node.find(key);
    if (value == nullptr) continue;
    limit->reset();
    if (!means_no_limit(reader, *value)) *limit = read_audit_size(reader, *value);
  }
  if (const auto* age = node.find("max_age"); age != nullptr && !means_no_limit(reader, *age)) {
    reader.read_into(settings.max_age, age, parse_duration);
  }
  // The open file can't be removed, so it must be a small part of the whole.
  settings.rotate_size = std::clamp(settings.max_size.value_or(UINT64_MAX) / 4, least_audit_size,
                                    settings.rotate_size);
  if (const auto* size = node.find("rotate_size")) {
    settings.rotate_size = read_audit_size(reader, *size);
    if (settings.rotate_size > settings.max_size.value_or(largest_rotate_size) ||
        settings.rotate_size > largest_rotate_size) {
      reader.error(*size, "`rotate_size` can be at most `max_size`, and at most 16GiB");
    }
  }
}

SourceSettings read_otlp_header(ConfigReader& reader, const YamlNode& node, Config& config) {
  if (!is_http_word(node.key))
    reader.error(node, "'{}' is not a header's name", printable(node.key, 80));
  if (node.kind != YamlNode::Kind::map)
    return {.type = "text", .values = {{"text", reader.text(node)}}};
  auto source = read_source(reader, node, config);
  if (source.type != "env" && source.type != "file") {
    reader.error(node, "a header is text, or a source of the type env or file");
  }
  return source;
}

OtlpConfig read_otlp(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "`otlp`", {"endpoint", "headers"});
  OtlpConfig otlp;
  for (const auto* header :
       reader.entries(node.find("headers"), "Authorization: {type: env, name: OTLP_AUTH}")) {
    otlp.headers[header->key] = read_otlp_header(reader, *header, config);
  }
  const auto* endpoint = reader.required(node, "endpoint", "https://collector.example:4318");
  if (endpoint == nullptr) return otlp;
  const auto url = reader.take(*endpoint, HttpUrl::parse(reader.text(*endpoint)));
  if (!url) return otlp;
  otlp.endpoint = (url->target == "/" ? url->below("/v1/logs") : *url).to_string();
  if (!url->tls && !url->is_loopback()) {
    reader.warn(*endpoint,
                "the audit log and these headers cross the network unencrypted; use https");
  }
  return otlp;
}

}  // namespace

void read_audit(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "`audit`",
                     {"dir", "rotate_size", "compress", "max_age", "max_size", "session_quota",
                      "checkpoint_interval", "otlp"});
  if (const auto* directory = node.find("dir")) config.audit_directory = reader.path(*directory);
  read_audit_limits(reader, node, config.audit);
  if (const auto* otlp = node.find("otlp")) config.otlp = read_otlp(reader, *otlp, config);
  if (const auto* compress = node.find("compress"))
    config.audit.compress = reader.boolean(*compress);
  reader.read_into(config.audit.checkpoint_interval, node.find("checkpoint_interval"),
                   parse_duration);
}

}  // namespace postern
