#include "broker/allowance.hpp"

#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"

namespace postern {
namespace {

constexpr int allowances_version = 1;

struct StoredAllowance {
  std::optional<WallTime> first_use;
  std::uint64_t uses;
  std::optional<std::string> spent;
};
BOOST_DESCRIBE_STRUCT(StoredAllowance, (), (first_use, uses, spent))

struct StoredAllowances {
  int version;
  std::map<std::string, StoredAllowance> credentials;
};
BOOST_DESCRIBE_STRUCT(StoredAllowances, (), (version, credentials))

}  // namespace

Result<Allowances> load_allowances(const std::filesystem::path& path) {
  Allowances allowances;
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return allowances;
  auto text = read_file(path);
  if (!text) return pass(text);
  const auto stored = from_json<StoredAllowances>(parse_json(*text).value_or(nullptr));
  if (!stored || stored->version != allowances_version) {
    return fail("{} is damaged or from a newer Postern", path.native());
  }
  for (const auto& [name, entry] : stored->credentials) {
    allowances[name] = {entry.first_use, entry.uses};
    if (entry.spent) allowances[name].spent = Error{*entry.spent};
  }
  return allowances;
}

Result<> save_allowances(const std::filesystem::path& path, const Allowances& allowances) {
  StoredAllowances stored{allowances_version};
  for (const auto& [name, allowance] : allowances) {
    stored.credentials[name] = {allowance.first_use, allowance.uses};
    if (allowance.spent) stored.credentials[name].spent = allowance.spent->message;
  }
  if (auto made = make_private_directory(path.parent_path()); !made) return made;
  return replace_file(path, write_json(to_json(stored)) + '\n');
}

}  // namespace postern
