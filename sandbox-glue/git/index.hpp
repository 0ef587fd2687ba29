// Reads git's index, and changes its entries.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>

#include "proxy/core/result.hpp"

namespace postern::view {

// A part of what git noted of a file, by which it tells that it is unchanged.
struct IndexStamp {
  std::uint32_t modified = 0;
  std::uint32_t nanoseconds = 0;
  std::uint32_t size = 0;
  bool is_executable = false;
  bool operator==(const IndexStamp&) const = default;
};

struct IndexItem {
  std::string_view path;  // lasts until the next item
  bool is_gitlink = false;
  IndexStamp seen;
  // Those below can be changed.
  std::string_view object;  // the bytes of its hash
  bool is_dropped = false;
  bool is_skipped = false;  // git's `skip-worktree`
  // A gitlink that git does not look into, since Postern has marked it `assume-unchanged`.
  bool is_parked = false;
  bool is_fenced = false;  // a file whose time Postern has made wrong, and can put right again
};

enum class IndexAuthor {
  host,
  // Git must find the same entries as we do and no others, and none that leaves the checkout.
  sandbox,
};

struct EditedIndex {
  std::optional<std::string> bytes;  // if they differ
  std::string shared_index;          // the name of the file with the rest of a split index
};

// Calls `edit` for each entry. `hash_size` is 20, or 32 for SHA-256.
Result<EditedIndex> edit_git_index(std::string_view index, std::size_t hash_size,
                                   IndexAuthor author, const std::function<void(IndexItem&)>& edit);

using IndexPaths = std::set<std::string, std::less<>>;

// Whether `path` is one of `paths` or lies below one.
bool is_within(const IndexPaths& paths, std::string_view path);

}  // namespace postern::view
