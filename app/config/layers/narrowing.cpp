#include "app/config/layers/narrowing.hpp"

#include <algorithm>

#include "broker/source_schema.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

Result<> check_source_has(const SourceSettings& source, std::string_view key) {
  const auto keys = source_keys(source.type);
  if (std::ranges::find(keys, key, &SourceKey::name) != keys.end()) return {};
  return fail("a source of type {} has no `{}` to narrow", source.type, key);
}

// With no list, the source reaches every repository of its installation.
Result<> narrow_repositories(SourceSettings& source, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return {};
  if (auto has = check_source_has(source, "repositories"); !has) return has;
  const auto given = list_at(source, "repositories");
  std::vector<std::string> kept;
  for (const auto& name : wanted) {
    const auto found = std::ranges::find_if(given, [&name](std::string_view repository) {
      return equals_ignoring_case(repository, name) ||
             equals_ignoring_case(repository.substr(repository.find('/') + 1), name);
    });
    if (!given.empty() && found == given.end()) {
      return fail("it does not give the repository '{}'", printable(name, 80));
    }
    kept.push_back(given.empty() ? name : *found);
  }
  source.lists["repositories"] = std::move(kept);
  return {};
}

// With no map, the source has every permission of its app.
Result<> narrow_permissions(SourceSettings& source,
                            const std::map<std::string, std::string>& wanted) {
  if (wanted.empty()) return {};
  if (auto has = check_source_has(source, "permissions"); !has) return has;
  const auto rank = [](std::string_view level) {
    static const Words levels{"read", "write", "admin"};
    return std::ranges::find(levels, level) - levels.begin();
  };
  const auto given = map_at(source, "permissions");
  for (const auto& [name, level] : wanted) {
    if (!given.empty() && (!given.contains(name) || rank(level) > rank(given.at(name)))) {
      return fail("it does not give the permission '{}: {}'", printable(name, 80),
                  printable(level, 80));
    }
  }
  source.maps["permissions"] = wanted;
  return {};
}

// With no list, the source gets its issuer's default, and any scope might be more than that.
Result<> narrow_scopes(SourceSettings& source, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return {};
  if (auto has = check_source_has(source, "scopes"); !has) return has;
  const auto given = list_at(source, "scopes");
  for (const auto& scope : wanted) {
    if (std::ranges::find(given, scope) == given.end()) {
      return fail("it does not give the scope '{}'", printable(scope, 80));
    }
  }
  source.lists["scopes"] = wanted;
  return {};
}

}  // namespace

CredentialNarrowing read_narrowing(ConfigReader& reader, const YamlNode& entry) {
  reader.expect_keys(entry, "a narrowed credential",
                     {"name", "repositories", "permissions", "scopes"});
  for (const YamlNode& part : entry.children) {
    if (part.children.empty() && part.text.empty()) {
      reader.error(part, "`{}` is empty; list some, or remove it to keep the source's",
                   printable(part.key, 80));
    }
  }
  CredentialNarrowing narrowing;
  narrowing.repositories = reader.texts(entry.find("repositories"));
  for (const auto* item : reader.entries(entry.find("permissions"), "{contents: read}")) {
    narrowing.permissions[item->key] = reader.text(*item);
  }
  narrowing.scopes = reader.texts(entry.find("scopes"));
  return narrowing;
}

Result<SourceSettings> narrowed(SourceSettings source, const CredentialNarrowing& narrowing) {
  auto done = narrow_repositories(source, narrowing.repositories);
  if (done) done = narrow_permissions(source, narrowing.permissions);
  if (done) done = narrow_scopes(source, narrowing.scopes);
  if (!done) return pass(done);
  if (const auto checked = check_source(source); !checked)
    return fail("{}", checked.error().message);
  return source;
}

}  // namespace postern
