#include "broker/allowance.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/io/loop.hpp"

namespace postern {
namespace {

constexpr int allowances_version = 1;
constexpr std::chrono::seconds allowance_lock_patience{10};

struct StoredAllowances {
  int version;
  Allowances credentials;
};
BOOST_DESCRIBE_STRUCT(StoredAllowances, (), (version, credentials))

std::string allowances_text(const Allowances& allowances) {
  return write_json(to_json(StoredAllowances{allowances_version, allowances})) + '\n';
}

// After each write, since a supervisor may have removed the session's files just before it.
Result<> remove_if_orphaned(const AllowanceFile& file) {
  if (file.companion.empty() || !is_missing(file.companion)) return {};
  ::unlink(file.path.c_str());
  return fail("the session has ended");
}

Result<> create_allowance_file(const AllowanceFile& file) {
  if (auto made = make_private_directory(file.path.parent_path()); !made) return made;
  if (auto made = create_file_once(file.path, allowances_text({})); !made) return made;
  return remove_if_orphaned(file);
}

}  // namespace

void Allowance::catch_up_with(const Allowance& other) {
  if (other.first_use) first_use = std::min(*other.first_use, first_use.value_or(WallTime::max()));
  uses = std::max(uses, other.uses);
  if (!spent) spent = other.spent;
}

Result<Allowances> AllowanceFile::load() const {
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

Task<Result<UniqueFd>> AllowanceFile::lock() const {
  std::error_code ignored;
  const auto deadline = Clock::now() + allowance_lock_patience;
  while (Clock::now() < deadline) {
    if (!std::filesystem::is_regular_file(path, ignored)) {
      if (auto made = create_allowance_file(*this); !made) co_return pass(made);
    }
    UniqueFd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file) co_return fail_errno("cannot open {}", path.native());
    if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
      // A save may have replaced the file since it was opened.
      struct stat status{};
      if (::fstat(file.get(), &status) == 0 && status.st_nlink > 0) co_return file;
    } else if (errno != EWOULDBLOCK) {
      co_return fail_errno("cannot lock {}", path.native());
    }
    co_await sleep_for(std::chrono::milliseconds(1));
  }
  co_return fail("another process keeps {} locked", path.native());
}

Result<> AllowanceFile::save(const Allowances& allowances) const {
  if (auto saved = replace_file(path, allowances_text(allowances)); !saved) return saved;
  return remove_if_orphaned(*this);
}

}  // namespace postern
