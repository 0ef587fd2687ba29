#include <algorithm>

#include "app/config/sections.hpp"
#include "broker/source_schema.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string read_slot_header(ConfigReader& reader, const YamlNode& node) {
  static const Words framing{"host",       "content-length", "transfer-encoding",  "te",
                             "connection", "upgrade",        "proxy-authorization"};
  auto name = reader.text(node);
  if (!is_http_word(name)) {
    reader.error(node, "`header` takes only the header's name, such as Authorization or x-api-key");
  } else if (is_among(framing, to_lower(name))) {
    reader.error(node, "{} belongs to the connection; name the header that the API reads", name);
  }
  return name;
}

std::string read_placeholder_template(ConfigReader& reader, const YamlNode& node) {
  auto text = reader.text(node);
  if (!text.contains("{}")) {
    reader.error(node, "`{}` needs {{}} where the credential goes, as in \"Bearer {{}}\"",
                 node.key);
  }
  return text;
}

std::string read_placeholder_part(ConfigReader& reader, const YamlNode* node) {
  if (node == nullptr) return "";
  auto text = reader.text(*node);
  if (percent_encode(text) != text) {
    reader.error(*node, "`{}` may hold only letters, digits and -._~", node->key);
  }
  return text;
}

void read_other_slot(ConfigReader& reader, const YamlNode& node, const char* key,
                     OtherSlot::Kind kind, CredentialScope& scope) {
  const auto* given = node.find(key);
  if (given == nullptr) return;
  const auto name = reader.text(*given);
  const auto at = std::min(name.find("{}"), name.size());
  const auto after = name.substr(std::min(at + 2, name.size()));
  const auto around = name.substr(0, at) + "x" + after;
  if (scope.slot || scope.query || node.find("header") != nullptr) {
    reader.error(
        *given,
        "a credential has one slot; keep one of `header`, `query`, `path`, `form` and `json`");
  } else if (node.find("always") != nullptr) {
    reader.error(*given,
                 "`always` adds only a header or a query parameter, so it has no use with `{}`",
                 key);
  } else if (kind != OtherSlot::Kind::path) {
    if (!is_alnum_or("-_.", name) || std::ranges::none_of(name, is_alnum)) {
      reader.error(*given, "`{}` takes only the name of a top-level field, such as api_key", key);
    }
  } else if (!name.starts_with('/') || at == name.size() ||
             (!after.empty() && !after.starts_with('/')) || !is_alnum_or("/-._~:@", around) ||
             around.contains("//") || (around + "/").contains("./")) {
    reader.error(*given,
                 "`path` is how the path begins, with one {{}} at the end of a segment, as in "
                 "\"/bot{{}}/\"");
  }
  scope.slot = {kind, name};
}

void read_credential_slot(ConfigReader& reader, const YamlNode& node, CredentialScope& scope) {
  if (const auto* header = node.find("header")) {
    std::vector<std::string> names;
    for (const auto* name : ConfigReader::items(header)) {
      names.push_back(read_slot_header(reader, *name));
    }
    if (names.empty()) reader.error(*header, "`header` needs a name, such as x-api-key");
    scope.header = join(names, ",");
  }
  if (const auto* query = node.find("query")) {
    scope.query = reader.text(*query);
    if (node.find("header") != nullptr) {
      reader.error(*query, "a credential has one slot; keep `header` or `query`");
    } else if (scope.query->find_first_of("?&= #") != std::string::npos) {
      reader.error(*query, "`query` takes only the parameter's name, such as api_key");
    }
  }
  read_other_slot(reader, node, "path", OtherSlot::Kind::path, scope);
  read_other_slot(reader, node, "form", OtherSlot::Kind::form, scope);
  read_other_slot(reader, node, "json", OtherSlot::Kind::json, scope);
  if (const auto* always = node.find("always")) {
    scope.always = read_placeholder_template(reader, *always);
    if (std::ranges::any_of(*scope.always, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
      reader.error(*always,
                   "`always` has a line break or a control character; write it on one line");
    }
  }
}

PlaceholderFile read_placeholder_file(ConfigReader& reader, const YamlNode& node) {
  reader.expect_keys(node, "`file`", {"path", "template"});
  PlaceholderFile file{.text_template = "{}"};
  if (const auto* path = reader.required(node, "path", "~/.config/tool/key")) {
    file.path = reader.text(*path);
    const auto parts = split(file.path, '/');
    if ((!file.path.starts_with('/') && !file.path.starts_with("~/")) || parts.back().empty() ||
        is_among(parts, "..")) {
      reader.error(*path,
                   "`path` names a file inside the sandbox; start it with ~/ or /, and use "
                   "no `..`");
    }
  }
  if (const auto* text = node.find("template")) {
    file.text_template = read_placeholder_template(reader, *text);
  }
  return file;
}

std::vector<std::string> read_aws_names(ConfigReader& reader, const YamlNode& node,
                                        std::string_view key, std::string_view example) {
  std::vector<std::string> names;
  for (const auto* item : ConfigReader::items(reader.required(node, key, example))) {
    names.push_back(to_lower(reader.text(*item)));
    if (percent_encode(names.back()) != names.back()) {
      reader.error(*item, "name each of the `{}` in full, as in {}", key, example);
    }
  }
  return names;
}

void read_aws_scope(ConfigReader& reader, const YamlNode& node, CredentialConfig& credential) {
  const auto* aws = node.find("aws");
  if (aws == nullptr) {
    if (credential.source.type != "aws_sts") return;
    reader.error(node,
                 "AWS keys must be limited; add `aws: {{services: [s3], regions: [us-east-1]}}` "
                 "beside `source`");
    return;
  }
  reader.expect_keys(*aws, "`aws`", {"services", "regions"});
  credential.scope.aws = {read_aws_names(reader, *aws, "services", "[s3]"),
                          read_aws_names(reader, *aws, "regions", "[us-east-1]")};
  for (const auto* key : {"header", "query", "path", "form", "json", "always"}) {
    if (const auto* slot = node.find(key))
      reader.error(*slot, "AWS keys sign requests, so `{}` has no use with `aws`", key);
  }
  if (credential.env.empty() && !credential.file)
    credential.env = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"};
}

void check_database_login(ConfigReader& reader, const YamlNode& node,
                          const CredentialConfig& credential) {
  if (const auto* protocol = node.find("protocol")) reader.choice(*protocol, {"postgres"});
  const auto& user = credential.scope.user;
  if (user && (user->empty() || user->contains('\0'))) {
    reader.error(*node.find("user"), "`user` takes the name of a role, such as app");
  } else if (user && list_at(credential.source, "field").size() > 1) {
    reader.error(*node.find("user"),
                 "this source gives the user too; replace `user` with `protocol: postgres`");
  }
  for (const Rule& rule : credential.scope.hosts) {
    if (rule.host.port && !is_request_rule(rule)) continue;
    reader.error(*node.find("hosts"),
                 "a database's `hosts` each take a name and a port, as in db.example.com:5432");
  }
}

void read_login(ConfigReader& reader, const YamlNode& node, CredentialConfig& credential,
                Config& config) {
  CredentialScope& scope = credential.scope;
  if (const auto* user = node.find("user")) scope.user = reader.text(*user);
  if (const auto* named = node.find("protocol");
      named != nullptr &&
      (node.find("ssh") != nullptr || node.find("client_certificate") != nullptr)) {
    reader.error(*named, "`protocol` is only for a database's credential; remove it");
  }
  auto protocol = Protocol::http;
  if (node.find("ssh") != nullptr || credential.source.type == "ssh_agent" ||
      (credential.signs && scope.hosts.empty())) {
    scope.login = Login::ssh;
    protocol = Protocol::ssh;
  } else if (const auto* certificate = node.find("client_certificate")) {
    scope.login = Login::client_certificate;
    scope.client_certificate = read_certificates(reader, *certificate, config);
    for (const auto* key : {"user", "env", "file", "plaintext"}) {
      if (const auto* unused = node.find(key)) {
        reader.error(*unused, "Postern presents the certificate itself, so `{}` has no use", key);
      }
    }
  } else if (node.find("user") != nullptr || node.find("protocol") != nullptr) {
    check_database_login(reader, node, credential);
    scope.login = Login::postgres;
    protocol = Protocol::postgres;
  } else {
    return;
  }
  for (Rule& rule : scope.hosts) rule.protocol = protocol;
  for (const auto* key :
       {"header", "query", "path", "form", "json", "always", "aws", "foreign", "foreign_names"}) {
    if (const auto* slot = node.find(key)) {
      reader.error(*slot, "this credential stands in no HTTP request, so `{}` has no use", key);
    }
  }
}

void read_allowance(ConfigReader& reader, const YamlNode& node, CredentialConfig& credential) {
  reader.read_into(credential.ttl, node.find("ttl"), parse_duration);
  if (const auto* uses = node.find("max_uses")) {
    credential.max_uses = parse_integer<std::uint64_t>(reader.text(*uses));
    if (credential.max_uses.value_or(0) == 0)
      reader.error(*uses, "`max_uses` must be a whole number, at least 1");
  }
}

// What the source lacks on this machine, or empty.
std::string absence_of(const SourceSettings& source, Config& config) {
  std::string absence;
  if (source.type == "env") {
    const std::string& name = source.values.at("name");
    if (!config.withheld.contains(name) && environment_value(name).empty()) {
      absence = name + " is not set";
    }
  } else if (source.type == "file") {
    const std::filesystem::path file = source.values.at("path");
    // No sandbox may supply it for the next run. Where one could, an empty file takes the name.
    config.trusted_if_present.push_back(file);
    std::error_code error;
    const auto status = std::filesystem::status(file, error);
    if (status.type() == std::filesystem::file_type::not_found ||
        (is_regular_file(status) && file_size(file, error) == 0)) {
      absence = printable(file.native()) + " is missing or empty";
    }
  } else if (source.type == "ssh_agent") {
    const std::string socket = source.values.contains("socket")
                                   ? source.values.at("socket")
                                   : std::string(environment_value("SSH_AUTH_SOCK"));
    if (socket.empty() || is_missing(socket)) absence = "there is no SSH agent";
  }
  for (const auto& [key, needed] : source.secrets) {
    if (auto lacking = absence_of(needed, config); absence.empty()) absence = std::move(lacking);
  }
  return absence;
}

}  // namespace

CredentialConfig read_credential(ConfigReader& reader, const YamlNode& node, Config& config) {
  if (node.key.empty() || percent_encode(node.key) != node.key) {
    reader.error_at_key(node,
                        fmt::format("'{}' can't name a credential; use letters, digits and -._",
                                    printable(node.key, 80)));
  }
  reader.expect_keys(node, fmt::format("the credential '{}'", node.key),
                     {"hosts",
                      "source",
                      "env",
                      "file",
                      "header",
                      "query",
                      "path",
                      "form",
                      "json",
                      "always",
                      "plaintext",
                      "foreign",
                      "foreign_names",
                      "placeholder_prefix",
                      "placeholder_suffix",
                      "ttl",
                      "max_uses",
                      "optional",
                      "aws",
                      "ssh",
                      "user",
                      "protocol",
                      "client_certificate"});
  CredentialConfig credential;
  CredentialScope& scope = credential.scope;
  scope.name = node.key;
  credential.signs = config.author == ConfigAuthor::owner && config.sandbox.sign == scope.name;
  if (!credential.signs || node.find("hosts") != nullptr) {
    scope.hosts = read_rules(reader, reader.required(node, "hosts", "[api.example.com]"),
                             RuleList::credential);
  }
  read_credential_slot(reader, node, scope);
  if (const auto* plaintext = node.find("plaintext")) scope.plaintext = reader.boolean(*plaintext);
  if (const auto* foreign = node.find("foreign")) {
    scope.allow_foreign = reader.choice(*foreign, {"deny", "allow"}) == 1;
  }
  scope.foreign_names = reader.texts(node.find("foreign_names"));
  for (const auto* name : ConfigReader::items(node.find("env"))) {
    credential.env.push_back(reader.variable_name(*name));
  }
  if (const auto* file = node.find("file")) credential.file = read_placeholder_file(reader, *file);
  credential.placeholder_prefix = read_placeholder_part(reader, node.find("placeholder_prefix"));
  credential.placeholder_suffix = read_placeholder_part(reader, node.find("placeholder_suffix"));
  if (const auto* source = reader.required(node, "source", "{type: env, name: API_KEY}")) {
    credential.source = read_source(reader, *source, config);
  }
  if (const auto* optional = node.find("optional");
      optional != nullptr && reader.boolean(*optional) && !reader.failed()) {
    credential.absence = absence_of(credential.source, config);
  }
  read_allowance(reader, node, credential);
  read_aws_scope(reader, node, credential);
  read_login(reader, node, credential, config);
  if (scope.login == Login::ssh) {
    credential.host_keys = read_host_key_sources(reader, node, config);
  }
  const bool has_placeholder = !scope.login || scope.login == Login::postgres;
  if (has_placeholder && credential.env.empty() && !credential.file && !scope.always) {
    reader.warn(node, fmt::format("no program gets the placeholder of '{}'; add `env`, `file` or "
                                  "`always`",
                                  scope.name));
  }
  return credential;
}

void read_credentials(ConfigReader& reader, const YamlNode* node, Config& config) {
  for (const auto* entry :
       reader.entries(node,
                      "`llm: {hosts: ..., source: ...}` (the list of those to enable goes "
                      "under `policy:`)")) {
    auto credential = read_credential(reader, *entry, config);
    config.credentials.emplace(entry->key, std::move(credential));
  }
}

}  // namespace postern
