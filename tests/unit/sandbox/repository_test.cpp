#include "sandbox-glue/workspace/repository.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "scratch.hpp"

namespace {
std::function<void()> before_exchange;
bool can_exchange = true;
}  // namespace

// Takes the place of the C library's in the whole program.
extern "C" int renameat2(int from_directory, const char* from, int to_directory, const char* to,
                         unsigned flags) noexcept {
  if (before_exchange) std::exchange(before_exchange, nullptr)();
  if (!can_exchange) return -1;
  return static_cast<int>(::syscall(SYS_renameat2, from_directory, from, to_directory, to, flags));
}

namespace postern::view {
namespace {

TEST_CASE("a git config that is written again while it is repaired loses nothing") {
  const Scratch scratch;
  const Repository repository(Directory::open(scratch / ".").value(), change_time_now());
  Mounts mounts;
  mounts.add(repository.directory().location(), MountKind::writable);
  Notes notes(scratch / ".");
  const auto repair = [&] {
    repository.repair(mounts, [](const Directory& /*owner*/) { return false; }, true, notes);
    CHECK(list(scratch / ".").size() == 2);
    return read_file(scratch / "config").value();
  };
  const std::string first = "[core]\n\teditor = x\n";
  scratch.write("config", first);

  SECTION("where names can be exchanged") {
    before_exchange = [&] { scratch.write("config", first + "\tpager = y\n[user]\n\tname = Z\n"); };
    const auto config = repair();
    CHECK(config.contains("name = Z"));
    CHECK_FALSE(config.contains("editor"));
    CHECK_FALSE(config.contains("pager"));
    CHECK(read_file(scratch / "config.postern-blocked").value().contains("pager = y"));
  }
  SECTION("elsewhere it is still repaired") {
    can_exchange = false;
    CHECK_FALSE(repair().contains("editor"));
    can_exchange = true;
  }
}

}  // namespace
}  // namespace postern::view
