// The part of `Workspace` that works while the sandbox runs.
#include <algorithm>

#include "sandbox-glue/secrets/formats.hpp"
#include "sandbox-glue/workspace/exposure.hpp"
#include "sandbox-glue/workspace/places.hpp"
#include "sandbox-glue/workspace/workspace.hpp"

namespace postern::view {
namespace {

using std::chrono::milliseconds;

// Most commands that are over at once never need the watches.
constexpr milliseconds time_before_more_watches{30};
// A program that has made a setting is mostly done with it by then.
constexpr milliseconds settling_time{5};
constexpr milliseconds busy_time{500};
constexpr milliseconds check_time_when_busy{25};
constexpr milliseconds check_time{1000};
// An editor that saves leaves the name free for less.
constexpr milliseconds time_until_removed{1000};
// They count against the user's limit, which editors need too.
constexpr std::size_t most_watches = 4096;
// New directories further down are mostly an archive's or a build's.
constexpr std::ptrdiff_t deepest_new_watch = 2;

// A new key file is mostly the sandbox's own, and what it signs with that must match on the host.
// A draft is about to be renamed, which a mount would stop, and many tests write a `settings.json`.
bool is_covered_when_new(const std::string& name) {
  const auto format = secret_format_of(name);
  return format && format != SecretFormat::text && format != SecretFormat::opaque &&
         !is_setting_name(name) && name != "settings.json" && !name.contains(".tmp") &&
         !name.ends_with(".new");
}

}  // namespace

Task<Error> Workspace::watch() {
  auto next_check = Clock::now() + time_before_more_watches;
  for (bool is_first = true;;) {
    co_await unless(events_.ready(), sleep_until(next_check));
    const auto began = Clock::now();
    const auto was_busy_until = busy_until_;
    if (auto done = react_to(events_.take()); !done) co_return done.error();
    if (busy_until_ != was_busy_until) next_check = std::min(next_check, began + settling_time);
    if (began < next_check) continue;
    if (std::exchange(is_first, false)) {
      for (const auto& directory : settings_.directories_to_watch()) events_.add(directory);
      for (const Path directory : found_.directories) {
        if (!lasting({directory / "."}).empty()) events_.add(directory);
      }
      for (const auto& directory : readable_directories_) {
        if (events_.size() < most_watches) events_.add(directory);
      }
      for (const auto& checkout : lasting(found_.checkouts)) open_checkouts_.insert(checkout);
    }
    if (auto done = check_all(); !done) co_return done.error();
    // However busy the workspace is, this takes no more than a fifth of the loop's time.
    const auto now = Clock::now();
    next_check =
        now + std::max<Clock::duration>(4 * (now - began),
                                        now < busy_until_ ? check_time_when_busy : check_time);
  }
}

Result<> Workspace::react_to(const std::vector<DirectoryEvents::Change>& changes) {
  bool is_shadowed = false;
  std::set<Path> secret_files;
  for (const auto& [place, is_new_directory, is_written] : changes) {
    const std::string name = place.filename();
    const Path directory = place.parent_path();
    is_shadowed = is_shadowed || std::ranges::any_of(shadows_.all(), [&](const Shadow& shadow) {
                    return shadow.place.native().ends_with(name);
                  });
    if (is_written && is_covered_when_new(name)) secret_files.insert(place);
    if (name == ".git") open_checkouts_.insert(directory);
    const bool is_gits = name == ".git" || directory.filename() == ".git" ||
                         directory.parent_path().filename() == ".git";
    if (is_gits || watched_names_.contains(name) ||
        is_setting_name(directory.filename().native())) {
      busy_until_ = Clock::now() + busy_time;
    }
    if (is_new_directory && !is_gits) watch_new_directory(place, secret_files);
  }
  if (is_shadowed) {
    if (auto followed = follow_saves(); !followed) return followed;
  }
  bool has_new_shadows = false;
  for (const auto& place : secret_files) {
    auto covered = cover_file(place, Author::unknown, false);
    if (!covered) return pass(covered);
    if (!*covered) continue;
    has_new_shadows = true;
    events_.add_with_readers(shadows_.all().back().parent);
    notes_.add(place,
               "got secrets during the run; the sandbox could read them until they were "
               "replaced, a moment later");
  }
  return has_new_shadows ? shadows_.mount() : Result<>();
}

void Workspace::watch_new_directory(const Path& directory, std::set<Path>& secret_files) {
  const auto is_near = [&directory](const Path& root) {
    const Path relative = directory.lexically_relative(root);
    return contains(root, directory) && std::ranges::distance(relative) <= deepest_new_watch;
  };
  if (events_.size() >= most_watches || std::ranges::none_of(plan_.roots, is_near) ||
      lasting({directory / "."}).empty()) {
    return;
  }
  events_.add(directory);
  // These were made before the watch.
  for (const auto& [name, type] : list(directory, most_watches)) {
    if (name == ".git") {
      open_checkouts_.insert(directory);
      busy_until_ = Clock::now() + busy_time;
    } else if (type == EntryType::directory) {
      watch_new_directory(directory / name, secret_files);
    } else if (is_covered_when_new(name)) {
      secret_files.insert(directory / name);
    }
  }
}

// The old copy goes back first, and only then is the new file read.
Result<> Workspace::follow_saves() {
  if (auto mounted = shadows_.mount(); !mounted) return mounted;
  std::vector<DirectoryEvents::Change> later;
  if (std::ranges::any_of(shadows_.all(), &Shadow::was_uncovered)) later = events_.take();
  std::vector<const Shadow*> reached;
  for (Shadow& shadow : shadows_.all()) {
    if (!std::exchange(shadow.was_uncovered, false)) continue;
    if (events_.was_read_before_cover(shadow.parent, shadow.name()) ||
        is_within_reach(shadow.parent.location() / shadow.name())) {
      reached.push_back(&shadow);
    }
  }
  for (Shadow& shadow : shadows_.all()) {
    if (auto refreshed = shadows_.refresh(shadow); !refreshed) {
      notes_.add(shadow.place, refreshed.error().message);
    }
  }
  for (const Shadow* shadow : reached) {
    const Path place = shadow->parent.location() / shadow->name();
    if (shadow->kind == Shadow::Kind::hidden || shadow->has_secrets) {
      exposures_.push_back(place);
      exposed_.notify();
    }
  }
  return later.empty() ? Result<>() : react_to(later);
}

Result<> Workspace::check_all() {
  if (auto followed = follow_saves(); !followed) return followed;
  if (!plan_.is_live) return {};
  // Whatever takes the name of a setting that the user has removed is a new one.
  shadows_.all().remove_if([](const Shadow& shadow) {
    return shadow.kind != Shadow::Kind::secret && shadow.kind != Shadow::Kind::hidden &&
           (Clock::now() > shadow.last_seen + time_until_removed ||
            shadow.parent.type_of(shadow.name()) == EntryType::link);
  });
  std::erase_if(open_checkouts_,
                [](const Path& checkout) { return is_missing(checkout / ".git"); });
  for (const auto& checkout : open_checkouts_) {
    if (repositories_.is_served(checkout / ".git")) continue;
    events_.add(checkout / ".git");
    events_.add(checkout / ".git/hooks");
    repositories_.check_checkout(checkout, false);
  }
  return settings_.check();
}

Task<Path> Workspace::next_exposure() {
  while (exposures_.empty()) co_await exposed_;
  Path place = std::move(exposures_.front());
  exposures_.pop_front();
  co_return place;
}

}  // namespace postern::view
