#include "app/state/tenant_credentials.hpp"

#include <unistd.h>

#include <algorithm>

#include "app/config/sections.hpp"
#include "app/output/output.hpp"
#include "app/state/seal_purposes.hpp"
#include "app/state/steering_variables.hpp"
#include "broker/source_schema.hpp"
#include "proxy/core/files.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {
namespace {

constexpr std::uint64_t tenant_format_version = 1;
constexpr std::size_t credentials_per_tenant = 256;
// A session can have all of them, and they go to the broker and the proxy in one message each.
constexpr std::size_t tenant_credential_bytes = std::size_t{64} << 10U;

struct TenantCredentialFile {
  std::uint64_t version;
  std::string sealed;
};
BOOST_DESCRIBE_STRUCT(TenantCredentialFile, (), (version, sealed))

Result<> check_needs_no_host_state(const SourceSettings& source) {
  // The reader refuses these too, but only where they are spelt out.
  if (source_reads_host(source.type)) {
    return fail("a tenant's source can't be of type {}", source.type);
  }
  if (source.type == "jwt" && !has_key(source, "private_key")) {
    return fail("a tenant's jwt source needs its own `private_key`");
  }
  if (has_key(source, "refresh_token")) {
    return fail(
        "a tenant's source can't have a `refresh_token`, whose successors would outlast it on this "
        "host");
  }
  for (const auto& [key, inner] : source.secrets) {
    if (auto checked = check_needs_no_host_state(inner); !checked) return checked;
  }
  return {};
}

Result<Secret> unseal_tenant_file(Sealer& sealer, const std::filesystem::path& path,
                                  const TenantCredentialFile& file) {
  return sealer.unseal(
      tenant_seal_purpose(path.parent_path().filename().native(), path.stem().native()),
      file.sealed);
}

Result<CredentialConfig> read_tenant_definition(const std::string& name,
                                                const json::value& definition) {
  const auto too_large = fail("a tenant's credential may take {} KiB when written out",
                              tenant_credential_bytes >> 10U);
  if (write_json(definition).size() > tenant_credential_bytes) return too_large;
  auto reader = ConfigReader::for_flag("credential " + name);
  json::object section;
  section[name] = definition;
  const YamlNode root = reader.parse(write_json(section));
  Config config;
  config.author = ConfigAuthor::tenant;
  read_credentials(reader, &root, config);
  if (auto read = reader.finish(); !read) return pass(read);
  CredentialConfig& credential = config.credentials.at(name);
  if (auto checked = check_needs_no_host_state(credential.source); !checked) return pass(checked);
  if (write_json(to_json(credential.scope)).size() > tenant_credential_bytes) return too_large;
  return std::move(credential);
}

}  // namespace

Result<CredentialConfig> read_tenant_credential(const std::string& name,
                                                const json::value& definition) {
  auto credential = read_tenant_definition(name, definition);
  if (!credential) return credential;
  const auto steering = std::ranges::find_if(credential->env, steers_programs);
  if (steering == credential->env.end()) return credential;
  return fail(
      "a tenant's variable can't be named {}, which tells programs what to load or run, or where "
      "to connect; choose a name such as BILLING_KEY",
      *steering);
}

bool TenantCredentials::any_has(const std::string& name) const {
  return std::ranges::any_of(by_tenant_,
                             [&name](const auto& tenant) { return tenant.second.contains(name); });
}

const TenantCredentials::Named& TenantCredentials::of(const std::string& tenant) const {
  static const Named none;
  const auto found = by_tenant_.find(tenant);
  return found == by_tenant_.end() ? none : found->second;
}

Result<std::vector<std::filesystem::path>> TenantCredentials::list_files() const {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(directory_, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() == 1 && entry->path().extension() == ".json") files.push_back(entry->path());
  }
  if (!error || error == std::errc::no_such_file_or_directory) return files;
  return fail("cannot list {}: {}", directory_.native(), error.message());
}

Result<std::set<std::string>> TenantCredentials::stored_tenants() const {
  auto files = list_files();
  if (!files) return pass(files);
  std::set<std::string> tenants;
  for (const auto& path : *files) tenants.insert(path.parent_path().filename());
  return tenants;
}

void TenantCredentials::try_key(KeyTrial& trial) const {
  for (const auto& path : list_files().value_or(std::vector<std::filesystem::path>())) {
    if (trial.fits) return;
    if (const auto file = read_versioned<TenantCredentialFile>(path, tenant_format_version))
      trial.note(path, unseal_tenant_file(sealer_, path, *file));
  }
}

Result<> TenantCredentials::load() {
  auto files = list_files();
  if (!files) return pass(files);
  by_tenant_.clear();
  for (const auto& path : *files) {
    if (const auto loaded = load_file(path); !loaded) {
      warn(fmt::format("cannot use {}: {}", path.native(), loaded.error().message));
    }
  }
  return {};
}

Result<> TenantCredentials::load_file(const std::filesystem::path& path) {
  const std::string name = path.stem();
  auto file = read_versioned<TenantCredentialFile>(path, tenant_format_version);
  if (!file) return pass(file);
  auto definition = unseal_tenant_file(sealer_, path, *file);
  if (!definition) return pass(definition);
  auto credential =
      read_tenant_definition(name, parse_json(definition->reveal()).value_or(nullptr));
  if (!credential) return pass(credential);
  std::erase_if(credential->env, [&path](const std::string& variable) {
    if (!steers_programs(variable)) return false;
    warn(fmt::format("{}: a tenant's variable can't be named {}, so no session gets it",
                     path.native(), variable));
    return true;
  });
  by_tenant_[path.parent_path().filename()].emplace(name, std::move(*credential));
  return {};
}

Result<> TenantCredentials::put(const std::string& tenant, const std::string& name,
                                const json::value& definition) {
  if (of(tenant).size() >= credentials_per_tenant && !of(tenant).contains(name)) {
    return fail("a tenant has at most {} credentials", credentials_per_tenant);
  }
  auto credential = read_tenant_credential(name, definition);
  if (!credential) return pass(credential);
  auto sealed = sealer_.seal(tenant_seal_purpose(tenant, name), write_json(definition));
  if (!sealed) return pass(sealed);
  if (auto made = make_private_directory(directory_ / tenant); !made) return made;
  const TenantCredentialFile file{tenant_format_version, std::move(*sealed)};
  auto saved = write_document(directory_ / tenant / (name + ".json"), file);
  if (saved) by_tenant_[tenant].insert_or_assign(name, std::move(*credential));
  return saved;
}

Result<> TenantCredentials::remove(const std::string& tenant, const std::string& name) {
  const auto path = directory_ / tenant / (name + ".json");
  if (::unlink(path.c_str()) != 0 && errno != ENOENT)
    return fail_errno("cannot remove {}", path.native());
  std::ignore = sync_path(path.parent_path());
  by_tenant_[tenant].erase(name);
  if (by_tenant_[tenant].empty()) by_tenant_.erase(tenant);
  return {};
}

Result<> TenantCredentials::remove_all(const std::string& tenant) {
  const auto path = directory_ / tenant;
  std::error_code error;
  const auto removed = std::filesystem::remove_all(path, error);
  if (error) return fail("cannot remove {}: {}", path.native(), error.message());
  by_tenant_.erase(tenant);
  return removed > 0 ? sync_path(directory_) : Result<>();
}

}  // namespace postern
