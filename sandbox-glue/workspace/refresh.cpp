#include "sandbox-glue/workspace/refresh.hpp"

#include <sys/stat.h>

#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

// The three directories that hold one name.
struct Sides {
  const std::optional<Directory>& host;
  const Directory& base;
  const Directory& inside;
};

class Refresher {
 public:
  Refresher(Refresh& job, Path top, Path top_name)
      : job_(job), top_(std::move(top)), top_name_(std::move(top_name)) {}

  Result<> entry(const Sides& sides, const Path& place) {
    const std::string name = place.filename();
    const auto type = sides.host ? sides.host->type_of(name) : EntryType::missing;
    // It is being saved, or has gone with its mount.
    if (place == top_ && type == EntryType::missing) return {};
    if (job_.left_out.contains(place) || is_work_within_setting(place)) {
      for (const auto* copy : {&sides.inside, &sides.base}) {
        if (copy->type_of(name) == EntryType::missing) copy->put(name, {.type = type});
      }
      return {};
    }
    const bool was_directory = sides.base.type_of(name) == EntryType::directory;
    if (type == EntryType::directory || (type == EntryType::missing && was_directory)) {
      return directory(sides, place);
    }
    // As Docker leaves them. The sandbox could not read it either.
    if (type == EntryType::file &&
        ::faccessat(sides.host.value().descriptor(), name.c_str(), R_OK, 0) != 0 &&
        errno == EACCES) {
      return text(sides, place, {.type = EntryType::file});
    }
    const Path kind = job_.covering.name_of(place, place == top_ ? top_name_ : place);
    Entry file;
    if (type == EntryType::file && format_at(kind)) {
      file = sides.host.value().read(name);
      // It must not be copied unread when it is back.
      if (file.type == EntryType::missing) return {};
    }
    if (type == EntryType::missing) return plain({std::nullopt, sides.base, sides.inside}, place);
    if (file.type != EntryType::file) return plain(sides, place);
    if (auto hidden = cover_revealed(sides, place, kind); !hidden) return hidden;
    auto covered = job_.covering.cover(place, kind, file.content, job_.author);
    if (!covered) return pass(covered);
    job_.has_secrets = job_.has_secrets || covered->has_value();
    file.content = covered->value_or(file.content);
    return text(sides, place, file);
  }

 private:
  // An earlier run may have been shown real values, and have changed the rest of its copy.
  Result<> cover_revealed(const Sides& sides, const Path& place, const Path& kind) {
    const std::string name = place.filename();
    Entry base = sides.base.read(name);
    Entry inside = sides.inside.read(name);
    if (inside.type != EntryType::file || inside.same_as(base)) return {};
    auto covered = job_.covering.cover(place, kind, base.content, job_.author);
    if (!covered) return pass(covered);
    if (!*covered) return {};
    if (auto kept = job_.held.keep_original(sides.inside, place); !kept) return pass(kept);
    inside.content = job_.covering.cover_unseen(kind, inside.content).value_or(inside.content);
    if (auto written = rewrite_in_place(sides.inside, name, inside.content); !written)
      return written;
    base.content = covered->value_or("");
    if (!sides.base.put(name, base)) return fail_errno("cannot copy {}", shown(place));
    return {};
  }

  Result<> directory(const Sides& sides, const Path& place) {
    const std::string name = place.filename();
    if (sides.base.type_of(name) != EntryType::directory) {
      if (sides.inside.type_of(name) != EntryType::directory) {
        if (!same_tree(sides.base, sides.inside, name)) return conflict(place);
        remove_tree(sides.inside, name);
        sides.inside.unlock();
        ::mkdirat(sides.inside.descriptor(), name.c_str(), 0777);
      }
      remove_tree(sides.base, name);
      sides.base.put(name, {.type = EntryType::directory});
    }
    const auto host = sides.host ? sides.host->child(name) : std::nullopt;
    const auto base = sides.base.child(name);
    const auto inside = sides.inside.child(name);
    if (!base) return fail_errno("cannot copy {}", shown(place));
    if (!inside) return {};  // the sandbox has removed it
    for (const auto& child : names_in({&host, &base})) {
      if (auto done = entry({host, *base, *inside}, place / child); !done) return done;
    }
    if (!host && ::unlinkat(sides.base.descriptor(), name.c_str(), AT_REMOVEDIR) == 0) {
      ::unlinkat(sides.inside.descriptor(), name.c_str(), AT_REMOVEDIR);
    }
    return {};
  }

  Result<> plain(const Sides& sides, const Path& place) {
    const std::string name = place.filename();
    const auto& host = sides.host;
    const auto is_hosts = [&](const Directory& copy) {
      return host ? same_tree(*host, copy, name) : copy.type_of(name) == EntryType::missing;
    };
    const auto take = [&](const Directory& copy) -> Result<> {
      if (host) return copy_tree(*host, copy, name);
      remove_tree(copy, name);
      return {};
    };
    if (is_hosts(sides.base)) return {};
    if (same_tree(sides.base, sides.inside, name)) {
      auto taken = is_mounted_file(sides, place) ? copy_in_place(sides, name) : take(sides.inside);
      if (!taken) return taken;
    } else if (!is_hosts(sides.inside)) {
      return conflict(place);
    }
    return take(sides.base);
  }

  Result<> text(const Sides& sides, const Path& place, const Entry& file) {
    const std::string name = place.filename();
    const Entry base = sides.base.read(name);
    if (base.same_as(file)) return {};
    const Entry inside = sides.inside.read(name);
    Entry merged = file;
    // Lines that the sandbox has added to a `.env` must not hide the user's new key from it.
    if (base.content.ends_with('\n') && file.content.ends_with('\n') && !inside.same_as(file) &&
        inside.content.starts_with(base.content)) {
      merged.content += inside.content.substr(base.content.size());
    } else if (!inside.same_as(base) && !inside.same_as(file)) {
      return conflict(place);
    }
    if (is_mounted_file(sides, place)) {
      if (auto written = rewrite_in_place(sides.inside, name, merged.content); !written) {
        return written;
      }
    } else if (!sides.inside.put(name, merged)) {
      return fail_errno("cannot copy {}", shown(place));
    }
    if (!sides.base.put(name, file)) return fail_errno("cannot copy {}", shown(place));
    return {};
  }

  static Result<> copy_in_place(const Sides& sides, const std::string& name) {
    auto content = read_file(sides.host.value().handle() / name);
    if (!content) return pass(content);
    return rewrite_in_place(sides.inside, name, *content);
  }

  bool is_mounted_file(const Sides& sides, const Path& place) const {
    return place == top_ && sides.inside.type_of(place.filename()) == EntryType::file;
  }

  Result<> conflict(const Path& place) {
    job_.conflicts.push_back(place);
    return {};
  }

  Refresh& job_;
  Path top_;
  Path top_name_;
};

}  // namespace

Result<> Refresh::run(const Directory& parent, const Path& place, const Path& name) {
  auto base = held.parent_of(HeldStore::Tree::base, place);
  if (!base) return pass(base);
  auto inside = held.parent_of(HeldStore::Tree::inside, place);
  if (!inside) return pass(inside);
  // The copy must be of the kind that can be mounted there.
  const std::string own = place.filename();
  const auto type = parent.type_of(own);
  if (type != EntryType::file && type != EntryType::directory) return {};
  if (inside->type_of(own) != type) {
    if (same_tree(*base, *inside, own)) remove_tree(*inside, own);
    if (inside->type_of(own) != EntryType::missing) inside->set_aside(own);
    remove_tree(*base, own);
  }
  const std::optional<Directory> host = parent.child(".");
  return Refresher(*this, place, name).entry({host, *base, *inside}, place);
}

Result<> rewrite_in_place(const Directory& directory, const std::string& name,
                          std::string_view content) {
  const auto open = [&] {
    return UniqueFd(::openat(directory.descriptor(), name.c_str(),
                             O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  };
  UniqueFd file = open();
  if (!file && errno == EACCES &&
      ::fchmodat(directory.descriptor(), name.c_str(), 0600, AT_SYMLINK_NOFOLLOW) == 0) {
    file = open();
  }
  if (!file || !write_all(file.get(), content) ||
      ::ftruncate(file.get(), static_cast<off_t>(content.size())) != 0) {
    return fail_errno("cannot write {}", shown(directory.location() / name));
  }
  return {};
}

}  // namespace postern::view
