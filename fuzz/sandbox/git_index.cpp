// An index that is accepted keeps the entries that an edit leaves, and no gitlink is unparked.
#include "sandbox-glue/git/index.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  using view::IndexAuthor;
  for (const std::size_t hash_size : {20U, 32U}) {
    std::ignore = view::edit_git_index(input, hash_size, IndexAuthor::host,
                                       [](auto& item) { item.is_skipped = item.path == "a"; });
    std::vector<std::string> paths;
    std::size_t gitlinks = 0;
    const auto edited =
        view::edit_git_index(input, hash_size, IndexAuthor::sandbox, [&](auto& item) {
          item.is_dropped = item.path.size() % 3 == 0;
          if (item.is_dropped) return;
          paths.emplace_back(item.path);
          gitlinks += item.is_gitlink ? 1 : 0;
          item.is_parked = true;
          item.is_skipped = paths.size() % 2 == 0;
          item.is_fenced = paths.size() % 3 == 0;
        });
    if (!edited) continue;
    const auto bytes = edited->bytes.value_or(std::string(input));
    std::size_t count = 0;
    const auto again =
        view::edit_git_index(bytes, hash_size, IndexAuthor::sandbox, [&](auto& item) {
          ensure(count < paths.size() && item.path == paths[count], "an edit keeps each path");
          ++count;
          ensure(item.is_skipped == (count % 2 == 0), "an edit sets the flag");
          ensure(item.is_fenced == (!item.is_gitlink && count % 3 == 0), "an edit fences files");
          ensure(item.is_gitlink || !item.is_parked, "only a gitlink is parked");
          gitlinks -= item.is_gitlink ? 1 : 0;
          const auto enclosed = fmt::format("/{}/", item.path);
          ensure(!enclosed.contains("/../") && !enclosed.contains("/.git/") &&
                     !enclosed.contains("//"),
                 "a path stays in the checkout");
          item.is_parked = true;
        });
    ensure(again && count == paths.size() && gitlinks == 0, "an edit keeps each entry");
    ensure(!again->bytes, "a second edit changes nothing");
  }
}
