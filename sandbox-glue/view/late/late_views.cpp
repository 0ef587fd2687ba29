// The part of `View` for paths that come while the sandbox runs. Each gets a view of its own, made
// by the same steps on a stage of its own, so that a failure leaves nothing in the sandbox.
#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/late/graft.hpp"
#include "sandbox-glue/view/view.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

std::unexpected<Error> only_at_the_start(const Path& place, bool writable, std::string_view why) {
  return fail("{0} can't be added to a live run: {1}; restart it with {2} {0}", shown(place), why,
              writable ? "--write" : "--read");
}

// The nearest row above `place`, or its own.
std::optional<MountKind> kind_around(const Mounts& mounts, Path place) {
  for (; place.has_relative_path(); place = place.parent_path()) {
    const auto row = mounts.table().find(place);
    if (row != mounts.table().end()) return row->second.kind;
  }
  return std::nullopt;
}

// Why what the sandbox has already is in the way.
std::optional<std::string> clash_with(const Mounts& present, const Path& place) {
  for (const auto& [other, mount] : present.table()) {
    const bool stays_as_it_is = mount.kind == MountKind::read_only ||
                                mount.kind == MountKind::masked || mount.kind == MountKind::link;
    if (contains(place, other) && !stays_as_it_is) {
      return fmt::format("it would cover {}, which the sandbox has (name what lies beside that)",
                         shown(other));
    }
    if (contains(other, place) && mount.kind == MountKind::writable) {
      return fmt::format("what is guarded within {} was settled at the start", shown(other));
    }
  }
  return std::nullopt;
}

// The view of the repository above took its submodules there for out of reach.
std::optional<Path> outer_submodule_in(const Path& place) {
  const Path checkout = checkout_above(place);
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory) return std::nullopt;
  for (const auto& entry : read_git_index(*git_directory)) {
    if (!entry.is_submodule) continue;
    Path submodule = tidy(checkout / entry.path);
    if (contains(place, submodule) || contains(submodule, place)) return submodule;
  }
  return std::nullopt;
}

// The first of `guarded` that the sandbox could change through `mounts`.
std::optional<Path> left_open(const std::set<Path>& guarded, const Mounts& mounts,
                              const std::set<Path>& guarded_there) {
  for (const auto& path : guarded) {
    if (guarded_there.contains(path)) continue;
    const auto resolved = resolve(path);
    if (mounts.is_writable(resolved.path)) return path;
    for (const auto& link : resolved.links) {
      if (mounts.is_writable(link.place)) return path;
    }
  }
  return std::nullopt;
}

template <class T>
Task<> keep_first_outcome(Task<T> task, std::optional<T>& outcome, Signal& changed) {
  T value = co_await task;
  if (!outcome) outcome = std::move(value);
  changed.notify();
}

template <class T>
Task<T> first_among(const std::vector<std::unique_ptr<View>>& views, Signal& changed,
                    Task<T> (View::*wait)()) {
  std::optional<T> outcome;
  Jobs waiting;
  for (std::size_t started = 0; !outcome;) {
    for (; started < views.size(); ++started) {
      waiting.spawn(keep_first_outcome((*views[started].*wait)(), outcome, changed));
    }
    co_await changed;
  }
  co_return std::move(*outcome);
}

}  // namespace

Mounts View::present_mounts() const {
  Mounts present = mounts_;
  for (const auto& late : late_) {
    for (const auto& [place, mount] : late->mounts_.table()) present.add(place, mount.kind);
  }
  return present;
}

Result<> View::check_late(const Mounts& present, const Resolved& wanted, bool writable) const {
  const Path& place = wanted.path;
  if (const auto* link = present.replaceable_link(wanted)) {
    return fail(
        "{} is a symbolic link that a sandbox could have made or changed; if {} is what you mean, "
        "name that",
        shown(link->place), shown(place));
  }
  if (late_.size() == limits::late_mounts) {
    return only_at_the_start(place, writable, "it has had as many paths as it can take");
  }
  if (kind_around(present, place) == MountKind::masked) {
    return fail("{} is hidden from the sandbox", shown(place));
  }
  if (const auto clash = clash_with(present, place)) {
    return only_at_the_start(place, writable, *clash);
  }
  if (!writable) return {};
  if (review_) return only_at_the_start(place, true, "--review could not hold its changes back");
  if (const auto submodule = outer_submodule_in(place)) {
    return only_at_the_start(place, true, fmt::format("{} is a submodule", shown(*submodule)));
  }
  return {};
}

// Hooks and settings can lead, by a link or by git's config, from one view into another.
Result<> View::check_crossings(const View& late, const Mounts& present) const {
  std::set<Path> guarded = workspace_.guarded_paths();
  for (const auto& other : late_) {
    std::ranges::copy(other->workspace_.guarded_paths(), std::inserter(guarded, guarded.end()));
  }
  auto open = left_open(guarded, late.mounts_, late.workspace_.guarded_paths());
  if (!open) open = left_open(late.workspace_.guarded_paths(), present, guarded);
  if (!open) return {};
  return only_at_the_start(
      late.late_place_, true,
      fmt::format("the host runs {}, which the sandbox could then change", shown(*open)));
}

Result<> View::narrow_to(const Path& place, const Mounts& present, bool writable) {
  late_place_ = place;
  // The run's own repository is the first view's to guard.
  grants_.checkout = grants_.working_directory;
  grants_.repository.reset();
  mounts_.keep_only([&](const Path& row, MountKind kind) {
    return contains(place, row) && (writable || kind != MountKind::writable);
  });
  for (const auto& [other, mount] : present.table()) {
    if (other == place || !contains(place, other)) continue;
    if (mount.kind == MountKind::masked) mounts_.mask(other);
    if (mount.kind == MountKind::read_only && writable && mounts_.shows(other)) {
      mounts_.add(other, mount.kind);
    }
  }
  if (mounts_.is_writable(place) == writable) return {};
  return fail("{} is read-only in every sandbox", shown(place));
}

Result<std::unique_ptr<View>> View::prepare_late(ViewRequest request, const Path& path,
                                                 bool writable) const {
  request.private_home.reset();
  request.setups = {};
  const auto resolve_given = [this](const Path& given) {
    return resolve(anchored(given.native(), grants_.working_directory, home_));
  };
  // What was asked for read-only within a new writable path stays so, as at the start.
  std::erase_if(request.read, [&, outer = resolve_given(path).path](const Path& given) {
    const auto inner = resolve_given(given);
    return !writable || !inner.exists || inner.path == outer || !contains(outer, inner.path);
  });
  request.write.clear();
  (writable ? request.write : request.read).push_back(path);
  auto stage = Stage::make(request.user_namespace);
  if (!stage) return pass(stage);
  std::unique_ptr<View> late(new View(request, std::move(*stage)));
  late->first_ = this;
  if (auto done = late->mount_directories(request); !done) return pass(done);

  const Mounts present = present_mounts();
  const auto wanted = resolve_given(path);
  const Path& place = wanted.path;
  // The sandbox may have moved a link since the grant was checked.
  if (!is_among(late->grants_.all(), place)) return fail("{} keeps changing", shown(path));
  const bool is_there = present.shows(place) && present.is_writable(place) == writable;
  if (is_there && present.replaceable_link(wanted) == nullptr) return nullptr;
  if (auto fits = check_late(present, wanted, writable); !fits) return pass(fits);

  if (auto done = late->narrow_to(place, present, writable); !done) return pass(done);
  if (auto done = late->mask_files(request); !done) return pass(done);
  if (!late->mounts_.shows(place)) return fail("{} is hidden from the sandbox", shown(place));
  if (auto done = late->protect_workspace(request); !done) return pass(done);
  late->mounts_.keep_only(
      [&](const Path& row, MountKind /*kind*/) { return contains(place, row); });
  if (auto done = late->seal(request); !done) return pass(done);
  late->anchored_ = {};
  if (auto kept = check_crossings(*late, present); !kept) return pass(kept);

  std::erase_if(late->warnings_, [this](const auto& line) { return is_among(warnings_, line); });
  if (const auto git = git_directory_of(place); writable && git && !contains(place, *git)) {
    late->warnings_.push_back(
        fmt::format("git can't commit in {}, whose git directory lies elsewhere", shown(place)));
  }
  return late;
}

Result<> View::show_late(std::unique_ptr<View> late, int sandbox_namespace) {
  const Path& place = late->late_place_;
  auto cutting = take_cutting(late->stage_, late->mounts_, place, late->empty_file_);
  if (!cutting) return pass(cutting);
  const auto around = kind_around(present_mounts(), place);
  const auto beside_before = kept_beside_project();
  auto grafted = graft(*cutting, {stage_.user_namespace(), anchored_, sandbox_namespace, place,
                                  !around || around == MountKind::scaffold});
  for (const auto& made : kept_beside_project()) {
    if (!beside_before.contains(made)) beside_project_.insert(made);
  }
  if (!grafted) return grafted;
  late_.push_back(std::move(late));
  late_changed_.notify();
  return {};
}

Result<> View::check_reserved(const ViewRequest& before, const ViewRequest& after) const {
  const Mounts present = present_mounts();
  for (const auto files : {&ViewRequest::secret_files, &ViewRequest::trusted_files,
                           &ViewRequest::trusted_if_present}) {
    const bool is_secret = files == &ViewRequest::secret_files;
    for (const auto& file : after.*files) {
      if (is_among(before.*files, file)) continue;
      const auto resolved = resolve(file);
      const bool is_open =
          is_secret ? present.shows(resolved.path) : present.is_writable(resolved.path);
      if (!is_open && present.replaceable_link(resolved) == nullptr) continue;
      return fail("the config now relies on {}, which the sandbox can {}; move it, or restart",
                  shown(file), is_secret && is_open ? "read" : "change");
    }
  }
  return {};
}

Task<Error> View::attend_late() {
  return first_among(late_, late_changed_, &View::attend);
}

Task<std::string> View::next_late_exposure() {
  return first_among(late_, late_changed_, &View::next_exposure);
}

}  // namespace postern::view
