#include "sandbox-glue/workspace/tripwire.hpp"

#include <sys/inotify.h>

#include <algorithm>
#include <set>

#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

void Tripwire::add(const Path& place, Stake stake) {
  // A directory's mount covers what lies in it, whatever becomes of that.
  std::erase_if(wires_, [&](const auto& wire) {
    return contains(place, wire.first) && (stake != Stake::trusted || wire.second.stake == stake) &&
           (wire.first != place || wire.second.stake == Stake::trusted);
  });
  if (const auto identity = birth_at(place)) wires_.emplace(place, Wire{stake, *identity});
}

std::optional<Error> Tripwire::breach() const {
  for (const auto& [place, wire] : wires_) {
    const auto now = birth_at(place);
    if (now == wire.before || (!now && wire.stake == Stake::hidden)) continue;
    return Error{
        fmt::format("{} was replaced or removed from outside, and for a moment the "
                    "command could {} what took its place",
                    shown(place), wire.stake == Stake::trusted ? "change" : "read")};
  }
  return std::nullopt;
}

// Whether every directory that holds a wire is being watched.
bool Tripwire::observe(int changes) const {
  std::set<Path> parents;
  for (const auto& wire : wires_) parents.insert(wire.first.parent_path());
  constexpr std::uint32_t events = IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_ONLYDIR;
  return std::ranges::all_of(parents, [changes](const Path& parent) {
    return ::inotify_add_watch(changes, parent.c_str(), events) >= 0;
  });
}

Task<Error> Tripwire::watch() const {
  if (wires_.empty()) co_await forever();
  const UniqueFd changes(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  std::optional<Watch> readiness;
  if (changes && observe(changes.get())) readiness.emplace(changes.get());
  // For a directory further up that is renamed, and for where inotify has run out.
  const Clock::duration regular_check = std::chrono::milliseconds(readiness ? 250 : 20);
  while (true) {
    const auto began = Clock::now();
    if (auto found = breach()) co_return std::move(*found);
    // However busy the directories are, this takes no more than a fifth of the loop's time.
    co_await sleep_for(4 * (Clock::now() - began));
    co_await within(regular_check, next_change(changes.get(), readiness));
  }
}

}  // namespace postern::view
