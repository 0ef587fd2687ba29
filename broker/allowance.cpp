#include "broker/allowance.hpp"

#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr int allowances_version = 1;

struct StoredAllowances {
  int version;
  Allowances credentials;
};
BOOST_DESCRIBE_STRUCT(StoredAllowances, (), (version, credentials))

}  // namespace

Result<Allowances> load_allowances(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return Allowances();
  auto text = read_file(path);
  if (!text) return pass(text);
  const auto stored = from_json<StoredAllowances>(parse_json(*text).value_or(nullptr));
  if (!stored || stored->version != allowances_version) {
    return fail("{} is damaged or from a newer Postern", path.native());
  }
  return stored->credentials;
}

Result<> save_allowances(const std::filesystem::path& path, const Allowances& allowances) {
  const StoredAllowances stored{allowances_version, allowances};
  if (auto made = make_private_directory(path.parent_path()); !made) return made;
  return replace_file(path, write_json(to_json(stored)) + '\n');
}

}  // namespace postern
