#include "sandbox-glue/view/mounts.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "proxy/core/files.hpp"

namespace postern::view {

Result<UniqueFd> memory_file(std::string_view content) {
  UniqueFd file(::memfd_create("postern", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), content) || ::lseek(file.get(), 0, SEEK_SET) != 0) {
    return fail_errno("cannot make a file for the sandbox");
  }
  return file;
}

void Mounts::add(const Path& place, MountKind kind, std::string text) {
  table_.insert_or_assign(place, Mount{kind, std::move(text)});
}

void Mounts::add_links(const Resolved& resolved) {
  for (const auto& link : resolved.links) {
    const auto* row = covering(link.place);
    const bool vacant =
        row == nullptr ||
        (row->first != link.place &&
         (row->second.kind == MountKind::scratch || row->second.kind == MountKind::scaffold ||
          row->second.kind == MountKind::dev || row->second.kind == MountKind::private_home));
    if (vacant) add(link.place, MountKind::link, link.target.native());
  }
}

Result<> Mounts::add_file(const Path& path, std::string content) {
  Path place = tidy(path);
  const auto* row = covering(place);
  if (shows(place) || (row != nullptr && row->second.kind == MountKind::link)) {
    const auto resolved = resolve(place);
    if (const auto* link = replaceable_link(resolved)) {
      return fail("{} is a symbolic link that the sandbox could change", shown(link->place));
    }
    place = resolved.path;
    if (shows(place) && !is_file(place)) {
      return fail("{} must exist as a file, since it lies in a directory of the host",
                  shown(place));
    }
    add_links(resolved);
  }
  add(place, MountKind::file, std::move(content));
  return {};
}

void Mounts::mask(const Path& place) {
  const bool was_in_view = shows(place);
  std::erase_if(table_, [&](const Row& row) {
    const auto kind = row.second.kind;
    const bool of_host = kind == MountKind::read_only || kind == MountKind::writable;
    return (was_in_view || of_host) && contains(place, row.first);
  });
  if (was_in_view && present(place)) add(place, MountKind::masked);
}

void Mounts::keep_only(const std::function<bool(const Path&, MountKind)>& is_kept) {
  std::erase_if(table_, [&](const Row& row) { return !is_kept(row.first, row.second.kind); });
}

const Mounts::Row* Mounts::covering(const Path& place) const {
  for (Path above = place; above.has_relative_path(); above = above.parent_path()) {
    if (const auto found = table_.find(above); found != table_.end()) return &*found;
  }
  return nullptr;
}

bool Mounts::shows(const Path& place) const {
  const auto* row = covering(place);
  return row != nullptr &&
         (row->second.kind == MountKind::read_only || row->second.kind == MountKind::writable);
}

bool Mounts::is_writable(const Path& place) const {
  const auto* row = covering(place);
  return row != nullptr && row->second.kind == MountKind::writable;
}

bool Mounts::may_be_planted(const Path& place) const {
  return is_writable(place) || (distrusted_ && contains(*distrusted_, place));
}

const Link* Mounts::replaceable_link(const Resolved& resolved) const {
  const auto found = std::ranges::find_if(
      resolved.links, [this](const Link& link) { return may_be_planted(link.place); });
  return found == resolved.links.end() ? nullptr : &*found;
}

void Mounts::add_scaffold(const Path& place) {
  const auto* base = covering(place.parent_path());
  if (base == nullptr || base->second.kind != MountKind::scratch) return;
  const Path top = base->first / *place.lexically_relative(base->first).begin();
  if (top != place) add(top, MountKind::scaffold);
}

void Mounts::pin_parents() {
  std::map<Path, Mount> pins;
  for (const auto& [place, mount] : table_) {
    const auto* base = covering(place.parent_path());
    if (base == nullptr || mount.kind == MountKind::link) continue;
    const auto& [root, outer] = *base;
    for (Path above = place.parent_path(); above != root; above = above.parent_path()) {
      if (outer.kind == MountKind::writable) {
        pins.emplace(above, outer);
      } else if (outer.kind == MountKind::private_home) {
        pins.emplace(above, Mount{outer.kind, outer.text / above.lexically_relative(root)});
      }
    }
  }
  table_.merge(pins);
}

Anchors Mounts::anchors() const {
  const auto writable_source = [](const Row* row) -> std::optional<Path> {
    if (row != nullptr && row->second.kind == MountKind::writable) return row->first;
    if (row == nullptr || row->second.kind != MountKind::private_home) return std::nullopt;
    return resolve(row->second.text).path;
  };
  Anchors anchors;
  for (const auto& row : table_) {
    if (auto source = writable_source(&row)) anchors.writable.push_back(std::move(*source));
    const auto* base = covering(row.first.parent_path());
    if (const auto source = writable_source(base); source && row.second.kind != MountKind::link) {
      anchors.mount_points.push_back(*source / row.first.lexically_relative(base->first));
    }
  }
  std::ranges::sort(anchors.writable);
  std::ranges::sort(anchors.mount_points);
  return anchors;
}

Result<MountArguments> Mounts::to_arguments(const Path& empty_file, int first_descriptor) const {
  MountArguments result;
  const auto append = [&result](std::initializer_list<std::string> words) {
    result.arguments.insert(result.arguments.end(), words);
  };
  for (const auto& [place, mount] : table_) {
    switch (mount.kind) {
      case MountKind::read_only:
        append({"--ro-bind", place, place});
        break;
      case MountKind::writable:
        append({"--bind", place, place});
        break;
      case MountKind::private_home:
        append({"--bind", mount.text, place});
        break;
      case MountKind::followed_file:
        append({"--ro-bind", mount.text, place});
        break;
      case MountKind::scratch:
      case MountKind::scaffold:
        append({"--tmpfs", place});
        break;
      case MountKind::proc:
        append({"--proc", place});
        break;
      case MountKind::dev:
        append({"--dev", place});
        break;
      case MountKind::device:
        append({"--dev-bind", place, place});
        break;
      case MountKind::masked:
        if (is_folder(place)) {
          append({"--tmpfs", place, "--remount-ro", place});
        } else {
          // Not /dev/null: git refuses to add a tree that holds a device.
          append({"--ro-bind", empty_file, place});
        }
        break;
      case MountKind::link: {
        // A private home has its links already.
        const auto* base = covering(place.parent_path());
        if (base == nullptr || base->second.kind == MountKind::scratch ||
            base->second.kind == MountKind::scaffold || base->second.kind == MountKind::dev) {
          append({"--symlink", mount.text, place});
        }
        break;
      }
      case MountKind::file:
      case MountKind::copy: {
        auto file = memory_file(mount.text);
        if (!file) return pass(file);
        const int number = first_descriptor + static_cast<int>(result.descriptors.size());
        result.descriptors.push_back(std::move(*file));
        append({mount.kind == MountKind::copy ? "--file" : "--ro-bind-data", std::to_string(number),
                place});
        break;
      }
    }
  }
  for (const auto& [place, mount] : table_) {
    if (mount.kind == MountKind::scaffold) append({"--remount-ro", place});
  }
  return result;
}

}  // namespace postern::view
